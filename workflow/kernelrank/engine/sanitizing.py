"""compute-sanitizer over the variants that would win, and over those that ask for it."""

import dataclasses
import math
import os
from concurrent.futures import ThreadPoolExecutor

from kernelrank.analysis import by_size
from kernelrank.analysis.standings import Standings
from kernelrank.config.variant import Variant
from kernelrank.device import claims
from kernelrank.device.cards import Card
from kernelrank.engine import workloads
from kernelrank.engine.progress import Progress
from kernelrank.formats.measurements import Timing
from kernelrank.formats.profile import Measurements
from kernelrank.profilers import sanitizer
from kernelrank.profilers.sanitizer import Outcome
from kernelrank.store.points import Facts
from kernelrank.support import ticker, tools
from kernelrank.support.errors import KernelrankError, MachineError

TOOL = "compute-sanitizer"
# How much longer than usual a step may take under the sanitizer.
PATIENCE = 10
# The sanitizer slows a kernel a thousandfold, so it runs at a timed size only if that is this quick, or the only one.
MAX_SANITIZED_MS = 0.2
# A sweep in which so many points have a fault has it in its source, and the others are not tried.
MAX_FAULTY_POINTS = 2
HAZARD = "The sanitizer reports a hazard that may be meant, since it lies within one warp or inside a library:"


def of_every_point(card: Card | None, progress: Progress, names: list[str]) -> None:
    """Of the variants with `sanitize: true`, before they are timed."""
    study = progress.task.study
    for name in names:
        variant, check = study.variants[name], progress.checks[name]
        if variant.sanitize and card and variant.may_use_gpu and check.passing:
            sizes = [*study.check_sizes, study.by_size(variant.sizes)[0]]
            outcomes = _outcomes(card, progress, name, check.passing, sizes)
            for label, fault in ((label, each.fault) for label, each in outcomes.items() if each.fault):
                progress.task.fail(name, label, fault)
            doubts = list(dict.fromkeys(each.doubt for each in outcomes.values() if each.doubt))
            check.notes, check.sanitized = [*check.notes, *(f"Not sanitized: {each}" for each in doubts)], not doubts


def of_the_winner(card: Card | None, progress: Progress, timing: Timing) -> str | None:
    """Of each that would win, overall or at a size, and the next if it fails. Returns a sweep that lost a winner."""
    task = progress.task
    while card and task.study.problem and tools.find(TOOL):
        variants = {name: task.study.variants[name] for name in progress.checks}
        baseline = task.study.baseline if task.study.baseline in variants else next(iter(variants))
        so_far = Measurements(dataclasses.replace(timing, failures=task.failures, unfit=task.unfit), progress.checks)
        own = {name: progress.study.variants[name] for name in variants}
        standings = Standings(dataclasses.replace(progress.study, variants=own, baseline=baseline), so_far)
        winners = filter(None, (standings.selected(), *by_size.winners(standings).values()))
        name = next(
            (each for each in winners if _wants_sanitizer(variants[each]) and each not in timing.sanitized), None
        )
        if name is None:
            break
        outcomes = _outcomes(card, progress, name, *_winners_and_sizes(progress, timing, name))
        faults = {label: each.fault for label, each in outcomes.items() if each.fault}
        if not faults:
            timing.sanitized[name] = next((each.doubt for each in outcomes.values() if each.doubt), "")
            continue
        known = sum(
            bool(each.sanitized and each.sanitized.fault) for each in progress.entries[name].store.points.values()
        )
        for label in task.alive(name) if known >= MAX_FAULTY_POINTS else faults:
            fault = faults.get(label) or next(iter(faults.values()))
            task.fail(
                name,
                label,
                dataclasses.replace(fault, message=f"{fault.message}\n`sanitize: false` turns this check off."),
            )
        if task.alive(name):
            return name
    return None


def _wants_sanitizer(variant: Variant) -> bool:
    return variant.may_use_gpu and variant.has_own_kernels and not (variant.sanitize or variant.never_sanitize)


def _winners_and_sizes(progress: Progress, timing: Timing, name: str) -> tuple[list[str], list[str]]:
    """The points that won at some size, and the smallest sizes at which they all run."""
    task, study = progress.task, progress.task.study
    won = {size: each.variants[name] for size, each in timing.sizes.items() if name in each.variants}
    labels, sizes = list(dict.fromkeys(samples.point for samples in won.values())), list(study.check_sizes)
    for place, size in enumerate(study.by_size(list(won))):
        covered = {label for each in sizes for label in task.alive_at(name, (study.sizes | study.check_sizes)[each])}
        quick = not place and min(map(min, won[size].on("cold")), default=math.inf) <= MAX_SANITIZED_MS
        sizes += [size] if quick or set(labels) & set(task.alive_at(name, study.sizes[size])) - covered else []
    return labels, sizes


def _outcomes(
    card: Card | None, progress: Progress, name: str, labels: list[str], sizes: list[str]
) -> dict[str, Outcome]:
    """A definite outcome is stored, for later timings to reuse."""
    store, points, check = (
        progress.entries[name].store,
        progress.study.variants[name].labelled_points,
        progress.checks[name],
    )
    known = {label: outcome for label in labels if (outcome := store.of(points[label]).sanitized)}
    if wanted := [label for label in labels if label not in known]:
        ticker.say(f"sanitizing {name}")
        progress.save()
        progress.link.close()  # the sanitizer may need its memory, or be the only process that the card allows
        known |= _sanitize(card, progress, name, wanted, sizes)
        store.add(*(Facts(points[label], sanitized=known[label]) for label in wanted if not known[label].doubt))
    hazards = (f"{HAZARD}\n{each.hazard}" for each in known.values() if each.hazard)
    check.warnings = list(dict.fromkeys([*check.warnings, *hazards]))
    return known


def _sanitize(
    card: Card | None, progress: Progress, name: str, labels: list[str], sizes: list[str]
) -> dict[str, Outcome]:
    program, folder = tools.find(TOOL), progress.entries[name].folder
    if not (program and folder and card):
        return dict.fromkeys(labels, Outcome(doubt=tools.missing(TOOL)))

    def under(tool: str) -> Outcome:
        task = workloads.of_one(progress.task, name, labels, tool)
        environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        watcher = workloads.Watcher(sanitizer.wrapper(program, tool), folder / f"{tool}.log", environment, PATIENCE)
        try:
            outcome = sanitizer.read_outcome(tool, watcher.run(workloads.exercise, task, sizes))
        except MachineError:
            raise
        except KernelrankError as error:
            return Outcome(doubt=str(error))
        failure = next(iter(task.failures.get(name, {}).values()), None)
        is_explained = outcome.fault or sanitizer.OWN_FAULT in outcome.doubt
        return Outcome(doubt=failure.message) if failure and not is_explained else outcome

    with ThreadPoolExecutor(1 if claims.is_for_one_job(card) else len(sanitizer.TOOLS)) as pool:
        worst = max(
            pool.map(under, sanitizer.TOOLS), key=lambda each: (bool(each.fault), bool(each.doubt), bool(each.hazard))
        )
    if worst.fault and len(labels) > 1:  # the report does not say which point it was
        return {label: _sanitize(card, progress, name, [label], sizes)[label] for label in labels}
    return dict.fromkeys(labels, worst)
