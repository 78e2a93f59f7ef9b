"""A search: batches of a large sweep's points are built and checked side by side, and then timed one by one."""

import contextlib
import dataclasses
import sys
from concurrent.futures import ThreadPoolExecutor

from kernelrank.analysis import footing
from kernelrank.analysis.search.course import Course
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.device import claims
from kernelrank.engine.building import Builder
from kernelrank.engine.host import Storage
from kernelrank.engine.measuring import Engine
from kernelrank.engine.session import Session
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import BROKEN_PROBLEM, Values
from kernelrank.formats.searches import Search, TriedPoint
from kernelrank.store.points import Facts, PointStore
from kernelrank.support import processes, ticker, units
from kernelrank.support.errors import KernelrankError

# Hundreds of points may fail, and a page holds them all.
MAX_MESSAGE_CHARACTERS = 400


def search(engine: Engine, builder: Builder, study: Study, name: str, entries: dict[str, Storage]) -> Search:
    """`entries` are those of the variant, and of the variants that set its tolerance."""
    store, label = entries[name].store, f"{study.name}/{name}"
    with contextlib.ExitStack() as stack:
        helpers = [stack.enter_context(contextlib.closing(each)) for each in _helpers(engine, study.variants[name])]
        course = Course(study, study.variants[name])
        while batch := course.next(tried := course.own(_tried(store))):
            ticker.say(f"searching {name}")
            part = study.with_variant(study.variants[name].only(batch))
            builder.build(part, part.variants[name], store)
            unfit = engine.on_card(lambda part=part: _measure(engine, helpers, part, name, entries))  # type: ignore[misc]
            study = study.without_sizes(name, unfit)
            course = Course(study, study.variants[name]) if unfit else course
            now = course.own(_tried(store))
            if all(each.failure and each.failure.message.startswith(BROKEN_PROBLEM) for each in now):
                return course.result(now)
            if now == tried and not unfit:
                raise KernelrankError(f"{label}: the search gets no further. Its log is {engine.host.log}.")
            print(_progress(label, study, study.variants[name], course, now), file=sys.stderr, flush=True)
    return course.result(tried)


def _helpers(engine: Engine, variant: Variant) -> list[Engine]:
    """A variant with host code may compile in its first run, so further engines check some of its points meanwhile."""
    seats = claims.seats_on(engine.host.machine) if engine.host.gpu else claims.MAX_SEATS
    count = min(processes.cores(), seats if engine.host.seats == 1 else 1) if variant.runs_host_code else 1
    return [Engine(dataclasses.replace(engine.host, gpu=False, seats=1, lasting=True)) for _ in range(count - 1)]


def _tried(store: PointStore) -> list[TriedPoint]:
    def failure(facts: Facts) -> Failure | None:
        found = next((each.failure for each in (facts.build, facts.check) if each and each.failure), None)
        return found and Failure(found.status, found.message[:MAX_MESSAGE_CHARACTERS])

    sizes = dict.fromkeys(size for each in store.points.values() for size in each.screened)
    times = {
        size: footing.of_points(
            {key: each.screened[size] for key, each in store.points.items() if size in each.screened}
        )
        for size in sizes
    }
    return [
        TriedPoint(each.params, {size: times[size][key] for size in each.screened}, failure(each))
        for key, each in store.points.items()
    ]


def _measure(engine: Engine, helpers: list[Engine], study: Study, name: str, entries: dict[str, Storage]) -> list[str]:
    """Returns the sizes that do not fit in memory."""
    variant = study.variants[name]
    # The check sizes and the smallest one catch most wrong points, and make a compiler fill its cache.
    brief = [*(study.check_sizes if study.problem else ()), study.by_size(variant.sizes)[0]]

    def check(each: Engine, points: list[Values]) -> None:
        progress = each.begin(study.with_variant(variant.only(points)), entries, keeps_cases=True)
        progress.check([name], brief)
        progress.save()

    engines = [engine, *helpers][: len(variant.points)]
    with ThreadPoolExecutor(len(engines)) as pool:
        list(pool.map(check, engines, [variant.points[place :: len(engines)] for place in range(len(engines))]))
    progress = engine.begin(study, entries, keeps_cases=True)
    task = progress.task
    task.keeps_times = True
    ticker.say("waiting for other jobs, to time its search alone")
    with engine.lock.alone():
        ticker.say(f"timing points of {name}")
        for size in study.by_size(variant.sizes):
            if task.alive_at(name, study.sizes[size]) and size not in task.unfit.get(name, {}):
                progress.link.run(Session.screen, task, size, name)
    entries[name].store.reload()
    progress.note_run([name])
    progress.record(name, [label for label in progress.checks[name].passing if label not in task.alive(name)])
    progress.save()
    return list(task.unfit.get(name, {}))


def _progress(label: str, study: Study, variant: Variant, course: Course, tried: list[TriedPoint]) -> str:
    size, failed = study.largest_size(variant), sum(bool(point.failure) for point in tried)
    text = f"{label}: {len(tried):,} of {course.goal:,} points" + f", {failed:,} failed" * bool(failed)
    for best in course.best(tried, size)[:1]:
        (point,) = variant.only([best.params]).labelled_points
        text += f"; the best at {size} takes {units.ms(best.sizes[size].median_ms)}, with {point}"
    return text
