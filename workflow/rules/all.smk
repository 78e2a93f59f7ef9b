import sys

from kernelrank import layout
from kernelrank.stages import progress
from kernelrank.stages.project import Project

project = Project(workflow, checkpoints)
workflow.default_target = "report"

# The interpreter that runs Snakemake, whether or not its environment is activated.
STAGE = "exec {sys.executable:q} -P -m kernelrank stage {rule}"


wildcard_constraints:
    study=layout.SLUG,
    variant=layout.SLUG,
    key="[0-9a-f]{16}",


# On a cluster, every node has its own cards.
resource_scopes:
    gpu="local",


include: "build.smk"
include: "check.smk"
include: "time.smk"
include: "profile.smk"
include: "parse.smk"
include: "judge.smk"
include: "report.smk"
