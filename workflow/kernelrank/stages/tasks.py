"""What the stages that run variants have in common."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernelrank import files, layout, serial
from kernelrank.measure import claims
from kernelrank.measure.task import Kind, Task
from kernelrank.records import Build, Check
from kernelrank.stages.jobs import StudyJob, VariantJob

SCRATCH_PREFIX = ".task-"


@contextlib.contextmanager
def running(kind: Kind, job: VariantJob | StudyJob, builds: dict[str, Build], folder: Path) -> Iterator[Task]:
    """A task with a scratch folder, and a card or a seat on one if the job needs it."""
    with contextlib.ExitStack() as stack:
        card = stack.enter_context(claims.claim_gpu(job.seats)) if job.gpus else None
        for abandoned in folder.glob(f"{SCRATCH_PREFIX}*"):  # by a run that was killed
            shutil.rmtree(abandoned, ignore_errors=True)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=folder))
        stack.callback(files.require_space, folder)  # while the scratch files are still there
        yield Task(kind, job.study, builds, scratch, has_gpu=card is not None)


def passing_build(folder: str | Path) -> Build:
    """The points that passed their check. No other is ever timed or profiled."""
    build = serial.load(layout.output("build", folder), Build)
    return build.only(serial.load(layout.output("check", folder), Check).passing)
