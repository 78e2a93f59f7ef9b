"""Making results that are current run again, at the user's request."""

import shutil
from collections.abc import Iterable

from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Check, Timing
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, VariantJob
from kernelrank.planning.plan import Plan
from kernelrank.support import serial

# What may have been the machine's fault. Running out of memory is a crash.
RETRIED = ("timed_out", "crashed", "unavailable")


def remeasure(plan: Plan, studies: list[str]) -> None:
    for folder, job in plan.jobs.items():
        if isinstance(job, VariantJob | StudyJob) and job.study.name in studies:
            shutil.rmtree(folder, ignore_errors=True)


def retry(plan: Plan) -> None:
    """Snakemake then reruns whatever comes after the folders that are gone."""
    for folder, job in plan.jobs.items():
        failures: Iterable[Failure | None] = ()
        if isinstance(job, VariantJob) and (path := layout.output("check", folder)).exists():
            failures = (point.failure for point in serial.load(path, Check).points.values())
        elif (path := layout.output("time", folder)).exists():
            failures = (
                failure for points in serial.load(path, Timing).failures.values() for failure in points.values()
            )
        if any(failure and failure.status in RETRIED for failure in failures):
            shutil.rmtree(folder)
