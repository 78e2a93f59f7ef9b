rule time:
    """Time all of a study's correct variants, in shuffled rounds."""
    input:
        project.inputs("time"),
    output:
        layout.OUTPUTS["time"],
    log:
        layout.LOGS["time"],
    params:
        environment=project.timing_environment,
    priority: project.priority("time")
    threads: project.timing_threads
    resources:
        gpu=project.gpus("time"),
    shell:
        "{params.environment} " + STAGE
