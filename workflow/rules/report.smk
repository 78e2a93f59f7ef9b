rule render:
    """Write the summary and every page."""
    input:
        project.inputs("render"),
    output:
        layout.OUTPUTS["render"],
    shell:
        STAGE + " {output:q}"


rule report:
    """Put the current pages in place. With no output it always runs, so they cannot go stale after an undone edit."""
    input:
        project.report_inputs,
    params:
        pages=project.pages,
    localrule: True
    shell:
        "{sys.executable:q} -P -m kernelrank stage publish {params.pages:q}/job.json"


onsuccess:
    progress.finish(project.pages(None))
