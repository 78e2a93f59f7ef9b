"""The search stage: batches of a large sweep's points are built and checked side by side, and then timed one by one."""

import dataclasses
import importlib
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from kernelrank.analysis.search.course import Course
from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Build
from kernelrank.formats.measurements import BROKEN_PROBLEM, Check, Values
from kernelrank.formats.searches import Ledger, Probe
from kernelrank.measure.preloading import import_libraries, libraries_of
from kernelrank.measure.worker.supervisor import WORKER, supervise
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob, read_job
from kernelrank.planning.tasks import running
from kernelrank.stages.check import checked, yardstick_builds
from kernelrank.support import files, processes, serial, units
from kernelrank.support.errors import KernelrankError

# Hundreds of points may fail, and a page holds them all.
MAX_MESSAGE_CHARACTERS = 400


def search(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    course, ledger = Course(job.study, job.variant), Ledger(job.ledger)
    importlib.import_module(f"{WORKER}.__main__")  # so that workers are forked, with these libraries
    import_libraries(libraries_of([job.variant]))
    probes = course.own(ledger.read().values())
    while batch := course.next(probes):
        with tempfile.TemporaryDirectory(prefix=".batch-", dir=folder) as scratch:
            unfit = _measure(job, batch, Path(scratch), layout.log("search", folder))
        if unfit:
            job = dataclasses.replace(job, study=job.study.without_sizes(job.variant.name, unfit))
            course = Course(job.study, job.variant)
        before, probes = probes, course.own(ledger.read().values())
        if probes and all(each.failure and each.failure.message.startswith(BROKEN_PROBLEM) for each in probes):
            break
        if probes == before and not unfit:
            raise KernelrankError(
                f"{job.label}: the search gets no further. Its log is {layout.log('search', folder)}."
            )
        print(_progress(job, course, probes), file=sys.stderr, flush=True)
    serial.save(layout.output("search", folder), course.result(probes))


def _with(job: VariantJob, variant: Variant) -> VariantJob:
    variants = job.study.variants | {variant.name: variant}
    return dataclasses.replace(job, study=dataclasses.replace(job.study, variants=variants))


def _measure(job: VariantJob, batch: list[Values], scratch: Path, log: Path) -> list[str]:
    """Returns the sizes that do not fit in memory."""
    variant, unfit = dataclasses.replace(job.variant.only(batch), sanitize=False), list[str]()
    cores = min(len(batch), processes.cores())
    groups = [_with(job, variant.only(batch[index::cores])) for index in range(cores)]
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), processes.end_with_parent) as pool:
        prepared = list(pool.map(_prepare, groups, [scratch / str(index) for index in range(cores)]))
    failures = {label: point.failure for _, check in prepared for label, point in check.points.items() if point.failure}
    build = Build({label: built.points[label] for built, check in prepared for label in check.passing})
    if build.points:
        job = dataclasses.replace(_with(job, variant), seats=1)
        with running("screen", job, {variant.name: build} | yardstick_builds(job, scratch), scratch) as task:
            task.ledgers = {variant.name: job.ledger}
            supervise(task, log)
        failures |= task.failures.get(variant.name, {})
        unfit += task.unfit.get(variant.name, {})
    files.require_space(scratch)
    for label, failure in failures.items():
        brief = dataclasses.replace(failure, message=failure.message[:MAX_MESSAGE_CHARACTERS])
        Ledger(job.ledger).add(Probe(variant.labelled_points[label], failure=brief))
    return unfit


def _prepare(job: VariantJob, folder: Path) -> tuple[Build, Check]:
    """The check sizes and the smallest one catch most wrong points, and make a JIT compiler fill its cache."""
    folder.mkdir()
    build = job.variant.build(job.site(folder))
    brief = dataclasses.replace(job.variant, sizes=job.study.by_size(job.variant.sizes)[:1])
    return build, checked(dataclasses.replace(_with(job, brief), quiet=True), build, folder)


def _progress(job: VariantJob, course: Course, probes: list[Probe]) -> str:
    size, failed = job.study.largest_size(job.variant), sum(bool(probe.failure) for probe in probes)
    text = f"{job.label}: {len(probes):,} of {course.goal:,} points" + f", {failed:,} failed" * bool(failed)
    for best in course.best(probes, size)[:1]:
        (label,) = job.variant.only([best.params]).labelled_points
        text += f"; the best at {size} takes {units.ms(best.sizes[size].median_ms)}, with {label}"
    return text
