"""What the stages that run variants have in common."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from kernelrank.config.model import Study
from kernelrank.formats.builds import Build
from kernelrank.formats.measurements import Check
from kernelrank.measure.gpu import claims
from kernelrank.measure.worker import supervisor
from kernelrank.measure.worker.task import Purpose, Task
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, VariantJob
from kernelrank.support import files, serial

SCRATCH_PREFIX = ".task-"


@contextlib.contextmanager
def running(purpose: Purpose, job: VariantJob | StudyJob, builds: dict[str, Build], folder: Path) -> Iterator[Task]:
    """A task with a scratch folder, and a card or a seat on one if the job needs it."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(supervisor.forking())  # before there is a lock or a thread to inherit
        card = stack.enter_context(claims.claim_gpu(job.seats, job.quiet)) if job.gpus else None
        for abandoned in folder.glob(f"{SCRATCH_PREFIX}*"):  # by a run that was killed
            shutil.rmtree(abandoned, ignore_errors=True)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=folder))
        stack.callback(files.require_space, folder)  # while the scratch files are still there
        yield Task(purpose, job.study, builds, scratch, has_gpu=card is not None, cache=str(layout.CACHE))


def passing_build(folder: str | Path) -> Build:
    """The points that passed their check. No other is ever timed or profiled."""
    build = serial.load(layout.output("build", folder), Build)
    return build.only(serial.load(layout.output("check", folder), Check).passing)


def fitted(study: Study, checks: Mapping[str, Check]) -> Study:
    """Without the sizes at which a check ran out of memory. What was not checked is never timed or profiled."""
    for name, check in checks.items():
        study = study.without_sizes(name, check.unfit)
    return study


def as_profiled(job: VariantJob, folder: Path) -> VariantJob:
    """With the sizes that its own check leaves. The profilers and the parser must agree on the largest."""
    check = serial.load(layout.output("check", folder), Check)
    return dataclasses.replace(job, study=fitted(job.study, {job.variant.name: check}))
