"""The check stage: one variant against the reference, in a process of its own."""

import contextlib
import dataclasses
import re
from pathlib import Path

from kernelrank.formats import recording
from kernelrank.formats.builds import Build
from kernelrank.formats.measurements import Check, PointCheck
from kernelrank.measure.worker.supervisor import supervise
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob, read_job
from kernelrank.planning.plan import narrowed
from kernelrank.planning.reuse import sweeps
from kernelrank.planning.tasks import running
from kernelrank.profilers.sanitizer import sanitize
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError

# CUDA's words for what a kernel did itself. No neighbour causes these, and a race must not get a second chance.
DEVICE_FAULT = re.compile(r"illegal (memory access|instruction)|misaligned address|device-side assert|launch failure")


def check(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    build = serial.load(layout.output("build", folder), Build)
    if job.mode == "recorded":
        result = recording.contents(job.study.recording).measurements.checks[job.variant.name]
        failures = (point.failure for label, point in build.points.items() if label in result.passing)
        if failure := next(filter(None, failures), None):
            result.notes.append(f"Not built on this machine: {failure.message}")
    else:
        known = sweeps.checks(job)
        result = checked(job, build.only([label for label in build.points if label not in known.points]), folder)
        result = _joined(known, result, list(build.points)) if known.points else result
    serial.save(layout.output("check", folder), result)


def checked(job: VariantJob, build: Build, folder: Path) -> Check:
    start = before_running(job, build)
    return _run_fairly(job, build, start, folder) if start.passing else start


def _joined(old: Check, new: Check, labels: list[str]) -> Check:
    def both(first: list[str], second: list[str]) -> list[str]:
        return list(dict.fromkeys([*first, *second]))

    return Check(
        {label: (old.points | new.points)[label] for label in labels},
        old.shapes | new.shapes,
        sanitized=old.sanitized and (new.sanitized or not new.passing),
        notes=both(old.notes, new.notes),
        warnings=both(old.warnings, new.warnings),
        doubts=both(old.doubts, new.doubts),
        prepares=sorted({*old.prepares, *new.prepares}),
        unfit=old.unfit | new.unfit,
    )


def before_running(job: VariantJob, build: Build) -> Check:
    """The check as the build leaves it. The points that have not failed yet are those that must be run."""
    result = Check(
        {label: PointCheck(point.failure, resources=point.resources) for label, point in build.points.items()}
    )
    result.warnings = list(dict.fromkeys(text for point in build.points.values() for text in point.warnings))
    if job.mode == "absent":
        _mark_absent(job, result)
    return result


def yardstick_builds(job: VariantJob, folder: Path) -> dict[str, Build]:
    """Build the variants whose errors set this one's tolerance, since they run beside it."""
    builds = {}
    for name in job.variant.yardsticks:
        beside = dataclasses.replace(
            job, study=narrowed(job.study, dataclasses.replace(job.study.variants[name], tolerance=None))
        )
        builds[name] = job.study.variants[name].build(beside.site(folder / files.slug(name)))
    return builds


def _mark_absent(job: VariantJob, result: Check) -> None:
    """Give each point the reason why it cannot run here, unless it has a compile error, which says more."""
    for point in result.points.values():
        if point.failure and point.failure.status == "unavailable" and point.failure != job.absence:
            result.notes, point.failure = [f"Not built on this machine: {point.failure.message}"], None
        point.failure = point.failure or job.absence


def _run_fairly(job: VariantJob, build: Build, start: Check, folder: Path) -> Check:
    """On a shared card, a neighbour may have taken the memory or the time. Such a failure counts only when alone."""
    if job.gpus and job.seats > 1:
        with contextlib.suppress(KernelrankError):
            result = _run(job, build, start, folder)
            failed = {label: point for label, point in result.points.items() if point.failure}
            final = {label: point for label, point in failed.items() if not _may_be_crowding(point)}
            if final == failed and not result.unfit:
                return result
            start = dataclasses.replace(start, points=start.points | final)
    return _run(dataclasses.replace(job, seats=1), build, start, folder)


def _may_be_crowding(point: PointCheck) -> bool:
    failure = point.failure
    return (
        failure is not None
        and failure.status in ("crashed", "timed_out", "not_measured")
        and not DEVICE_FAULT.search(failure.message)
    )


def _run(job: VariantJob, build: Build, start: Check, folder: Path) -> Check:
    name = job.variant.name
    builds = {name: build.only(start.passing)} | yardstick_builds(job, folder)
    with running("check", job, builds, folder) as task:
        serial.save(task.state, start)
        supervise(task, layout.log("check", folder))
        result = serial.load(task.state, Check)
        for label, failure in task.failures.get(name, {}).items():
            result.points[label].failure = failure
        result.unfit = task.unfit.get(name, {})
        if job.variant.sanitize and job.gpus and result.passing:
            sizes = [*job.study.check_sizes, job.study.by_size(job.variant.sizes)[0]]
            outcomes = sanitize(task, name, result.passing, sizes, folder)
            for label, outcome in outcomes.items():
                result.points[label].failure = outcome.fault
            doubts = list(dict.fromkeys(outcome.doubt for outcome in outcomes.values() if outcome.doubt))
            result.notes, result.sanitized = (
                [*result.notes, *(f"Not sanitized: {doubt}" for doubt in doubts)],
                not doubts,
            )
    return result
