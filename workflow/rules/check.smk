rule check:
    """Hold a variant's outputs against the reference, at every size and point."""
    input:
        project.inputs("check"),
    output:
        layout.OUTPUTS["check"],
    log:
        layout.LOGS["check"],
    # A profiler waits until no check is on its card, so checks go first.
    priority: 1
    resources:
        gpu=project.gpus("check"),
    shell:
        STAGE
