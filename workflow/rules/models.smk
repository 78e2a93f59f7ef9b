checkpoint capture:
    """Run a model's step, to see where its time goes or to keep the calls of one of its sites."""
    output:
        layout.OUTPUTS["capture"],
    log:
        layout.LOGS["capture"],
    resources:
        gpu=project.gpus("capture"),
    shell:
        STAGE


rule choose:
    """Name a site's winner at each size, for the model's variants that apply them."""
    input:
        project.inputs("choose"),
    output:
        layout.OUTPUTS["choose"],
    log:
        layout.LOGS["choose"],
    shell:
        STAGE
