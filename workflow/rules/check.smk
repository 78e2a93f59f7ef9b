rule check:
    """Hold a variant's outputs against the reference, at every size and point."""
    input:
        project.inputs("check"),
    output:
        layout.OUTPUTS["check"],
    log:
        layout.LOGS["check"],
    priority: project.priority("check")
    resources:
        gpu=project.gpus("check"),
    shell:
        STAGE
