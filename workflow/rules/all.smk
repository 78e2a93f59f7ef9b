import sys

from kernelrank.engine import fork_client
from kernelrank.stages.plan import WITHOUT_GPU
from kernelrank.stages.project import Project
from kernelrank.store import layout
from kernelrank.support.files import SLUG

project = Project(workflow, checkpoints)

# The interpreter that runs Snakemake, whether or not its environment is activated.
CLIENT = "exec {sys.executable:q} -I -S {fork_client.__file__:q}"
COMMAND = " {sys.executable:q} -P -m kernelrank stage --log {log:q} --cores {threads}"
# Each stage is forked from a server that has imported what it needs.
STAGE = CLIENT + " plain" + COMMAND + " {rule} {output:q}"
PAGES_STAGE = CLIENT + " pages" + COMMAND + " {rule} {output:q}"
PUBLISH = CLIENT + " plain" + COMMAND + " publish {params.pages:q}/job.json"


wildcard_constraints:
    study=SLUG,
    variant=SLUG,
    key="[0-9a-f]{16}",


# On a cluster, every node has its own cards.
resource_scopes:
    gpu="local",


include: "build.smk"
include: "measure.smk"
include: "models.smk"
include: "profile.smk"
include: "parse.smk"
include: "judge.smk"
include: "report.smk"
