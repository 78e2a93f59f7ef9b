checkpoint probe:
    """On a cluster, ask a GPU node what it is."""
    output:
        layout.OUTPUTS["probe"],
    log:
        layout.LOGS["probe"],
    resources:
        gpu=1,
    shell:
        STAGE


checkpoint make:
    """Run a variant's `build:` commands. They always run, and what they make is part of its key."""
    output:
        layout.OUTPUTS["make"],
    log:
        layout.LOGS["make"],
    shell:
        STAGE


rule build:
    """Compile a variant, and keep its registers, shared memory and spills."""
    input:
        project.inputs("build"),
    output:
        layout.OUTPUTS["build"],
    log:
        layout.LOGS["build"],
    threads: project.build_threads
    priority: project.priority("build")
    shell:
        STAGE
