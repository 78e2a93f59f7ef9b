rule check:
    """Hold a variant's outputs against the reference, at every size and point."""
    input:
        project.inputs("check"),
    output:
        layout.OUTPUTS["check"],
    log:
        layout.LOGS["check"],
    priority: 2
    resources:
        gpu=project.gpus("check"),
    shell:
        STAGE
