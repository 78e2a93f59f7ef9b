"""Making results that are current run again, at the user's request."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import BROKEN_PROBLEM, Check, Timing
from kernelrank.formats.searches import Ledger
from kernelrank.planning import layout
from kernelrank.planning.jobs import Job, StudyJob, VariantJob
from kernelrank.support import serial

# What may have been the machine's fault. Running out of memory is a crash.
RETRIED = ("timed_out", "crashed", "unavailable")


@dataclass(frozen=True)
class Again:
    remeasure: list[str] = field(default_factory=list)  # studies
    retry: bool = False

    def covers(self, folder: str, job: Job) -> bool:
        if isinstance(job, VariantJob | StudyJob) and job.study.name in self.remeasure:
            return True
        return self.retry and (any(map(_is_retried, _failures(folder, job))) or _lacked_memory(folder, job))

    def clear(self, jobs: Mapping[str, Job]) -> None:
        """Snakemake then reruns whatever comes after the folders that are gone."""
        for folder, job in jobs.items():
            if self.covers(folder, job):
                shutil.rmtree(folder, ignore_errors=True)
                if isinstance(job, VariantJob) and job.ledger and not job.variant.search:
                    shutil.rmtree(job.ledger, ignore_errors=True)

    def clear_search(self, folder: str, job: VariantJob) -> None:
        ledger = Ledger(job.ledger)
        probes = list(ledger.read().values()) if self.retry else []
        kept = [probe for probe in probes if not _is_retried(probe.failure)]
        if job.study.name in self.remeasure or kept != probes:
            ledger.path.unlink(missing_ok=True)
            ledger.add(*kept if job.study.name not in self.remeasure else ())
            layout.output("search", folder).unlink(missing_ok=True)


def _is_retried(failure: Failure | None) -> bool:
    return failure is not None and (failure.status in RETRIED or failure.message.startswith(BROKEN_PROBLEM))


def _lacked_memory(folder: str, job: Job) -> bool:
    if isinstance(job, VariantJob) and (path := layout.output("check", folder)).exists():
        return bool(serial.load(path, Check).unfit)
    return (path := layout.output("time", folder)).exists() and bool(serial.load(path, Timing).unfit)


def _failures(folder: str, job: Job) -> Iterable[Failure | None]:
    if isinstance(job, VariantJob) and (path := layout.output("check", folder)).exists():
        return (point.failure for point in serial.load(path, Check).points.values())
    if (path := layout.output("time", folder)).exists():
        return (failure for points in serial.load(path, Timing).failures.values() for failure in points.values())
    return ()
