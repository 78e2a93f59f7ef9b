"""What a reader must be told where a result may not be that of the files as they are."""

import shlex

from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob
from kernelrank.planning.reuse import present

MAX_NAMED = 5


def why_unverified(folder: str, now: present.Present) -> str:
    """Empty unless the variant has a result already, from a run that could not be followed."""
    records = [now.stored(stage, folder) for stage in layout.FOLLOWED if layout.output("check", folder).exists()]
    return next((reads.blind for reads in records if reads and reads.blind), "")


def warnings(job: StudyJob) -> list[str]:
    found = []
    if job.unverified:
        found.append(
            f"The results of {_some(list(job.unverified))} are reused from an earlier run, and may be stale: "
            f"kernelrank could not see which files that run read ({next(iter(job.unverified.values()))}). "
            f"To measure again, add `--config {shlex.quote(f'remeasure={job.study.name}')}`."
        )
    if unsettled := sorted({path for reads in present.of_study(job) for path in reads.unsettled}):
        found.append(
            f"{_some(unsettled)} changed during the run, so these figures may be stale. The next run measures again."
        )
    return found


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more
