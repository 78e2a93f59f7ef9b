"""What a sweep takes over from the same sweep with other points, so that one more value adds only its own work."""

import dataclasses
import os
import shutil
from pathlib import Path
from typing import TypeVar

from kernelrank.formats.builds import Build
from kernelrank.formats.measurements import Check
from kernelrank.formats.reads import Reads
from kernelrank.formats.searches import identity
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob, read_job
from kernelrank.planning.reuse import folders, present
from kernelrank.support import files, serial

Outcome = TypeVar("Outcome")
NOT_BUILT = shutil.ignore_patterns(".*", "*.log", "*.csv", "*.sqlite", "*-rep", "why", "profiles-*", "*-reads.json")


def earlier(ledger: str, folder: str, now: present.Present) -> str:
    marker = Path(ledger, layout.LAST_CHECKED)
    last = files.read_text(marker) if marker.exists() else folder
    holds = last != folder and layout.output("check", last).exists()
    return last if holds and all(folders.holds(last, stage, now) for stage in layout.FOLLOWED) else ""


def note_check(job: VariantJob, folder: Path) -> None:
    """The ledger is good for as long as what this check read is unchanged."""
    files.write(layout.reads("check", job.ledger), files.read_bytes(layout.reads("check", folder)))
    files.write(layout.output("check", job.ledger), "")
    files.write(Path(job.ledger, layout.LAST_CHECKED), str(folder))


def _relabelled(job: VariantJob, outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
    before = read_job(Path(job.earlier), VariantJob).variant.labelled_points
    known = {identity(before[label]): outcome for label, outcome in outcomes.items()}
    points = job.variant.labelled_points.items()
    return {label: known[identity(params)] for label, params in points if identity(params) in known}


def builds(job: VariantJob, folder: Path) -> Build:
    """With copies of their files in `folder`, since the earlier one will be cleared away."""
    if not job.earlier:
        return Build({})
    copy = folder / os.path.basename(job.earlier)
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(job.earlier, copy, ignore=NOT_BUILT)
    text = files.read_text(layout.output("build", job.earlier)).replace(job.earlier, str(copy))
    return Build(_relabelled(job, serial.loads(text, Build, job.earlier).points))


def checks(job: VariantJob) -> Check:
    """The earlier checks that still count: of points that failed, or passed at every size at which they now run."""
    if not job.earlier:
        return Check({})
    check, variant = serial.load(layout.output("check", job.earlier), Check), job.variant
    sizes = {name: job.study.sizes[name] for name in variant.sizes} | (
        job.study.check_sizes if job.study.problem else {}
    )

    def is_settled(label: str, passed: list[str]) -> bool:
        return all(
            name in passed for name, size in sizes.items() if variant.runs_at(variant.labelled_points[label], size)
        )

    points = _relabelled(job, check.points).items()
    kept = {label: point for label, point in points if point.failure or is_settled(label, point.passed_sizes)}
    return dataclasses.replace(check, points=kept) if kept else Check({})


def with_earlier(job: VariantJob, stage: str, reads: Reads) -> Reads:
    """Add what an earlier run read, since the points that are taken over from it depend on that."""
    if not (job.earlier and (before := present.stored(stage, job.earlier))):
        return reads
    tables = ("files", "installed", "exists", "listings", "programs", "variables")
    merged = {name: getattr(before, name) | getattr(reads, name) for name in tables}
    return dataclasses.replace(
        reads, words=sorted({*before.words, *reads.words}), blind=reads.blind or before.blind, **merged
    )
