import sys

from kernelrank.planning import layout
from kernelrank.planning import progress
from kernelrank.planning.project import Project
from kernelrank.support import knock
from kernelrank.support.files import SLUG

project = Project(workflow, checkpoints)

# The interpreter that runs Snakemake, whether or not its environment is activated.
KNOCK = "exec {sys.executable:q} -I -S {knock.__file__:q}"
COMMAND = KNOCK + " {sys.executable:q} -P -m kernelrank stage --log {log:q}"
STAGE = COMMAND + " {rule} {output:q}"
PUBLISH = COMMAND + " publish {params.pages:q}/job.json"


wildcard_constraints:
    study=SLUG,
    variant=SLUG,
    key="[0-9a-f]{16}",
    parser="[0-9a-f]{16}",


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
