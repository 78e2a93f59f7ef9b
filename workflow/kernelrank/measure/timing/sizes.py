"""Timing a study: at each size, choose every sweep's best point, then let all variants take turns."""

import dataclasses
import functools
import random
import time

from kernelrank.formats.measurements import Known, SizeTiming, Timing
from kernelrank.measure.bench import Bench
from kernelrank.measure.gpu import ceilings
from kernelrank.measure.gpu.device import device
from kernelrank.measure.timing import screening
from kernelrank.measure.timing.audit import audit
from kernelrank.measure.timing.entrant import TURN_S, Entrant
from kernelrank.measure.timing.rounds import StoppingRule, take_turns
from kernelrank.measure.worker.quarters import runs_apart
from kernelrank.measure.worker.task import TIMING_SEED, Task
from kernelrank.support import serial

SHARED_PROCESS = (
    "Some variants were timed in one process, where one can disturb another. This happens if the GPU allows only one "
    "process or has no memory for more, or if inputs() returns a function or an object of its own."
)


Ready = dict[tuple[str, bool], Entrant]  # by variant, and whether it is the twin


@dataclasses.dataclass(frozen=True)
class Pace:
    """What is measured besides the ranking, and how exactly. The checks are the same at any pace."""

    rule: StoppingRule  # with the study's budget
    all_clocks: bool = True
    with_energy: bool = True
    turn_s: float = TURN_S


THOROUGH = Pace(StoppingRule(0))
# For someone who is waiting. An interval of this half-width still tells a difference of 1% from none.
# On a GPU clock, a run of half a millisecond is steady enough to give it with one sample a turn.
BRISK = Pace(
    StoppingRule(0, precision=0.005, min_rounds=7, max_rounds=12), all_clocks=False, with_energy=False, turn_s=0.0008
)


def time_study(bench: Bench) -> None:
    task = bench.task
    timing = serial.load(task.state, Timing)
    while size := next_size(task, timing):
        with bench.fitting(size):
            if bench.gpu and task.study.problem and not ceilings.is_known(task.ceilings_cache):
                bench.own_step("measuring the GPU's memory")  # before a case takes the room that this needs
                if bench.quarters:
                    bench.quarters.wait_until_ready()
                ceilings.of_memory(task.ceilings_cache)
            bench.use(size, TIMING_SEED)
            if bench.gpu and bench.case:
                bench.own_step("measuring the GPU's ceilings")
                timing.ceilings |= ceilings.for_work(bench.case.shapes().work, task.ceilings_cache)
            timing.sizes[size] = time_size(bench, task.study.baseline)
        if bench.quarters:
            timing.own_processes = max(timing.own_processes, 1 + bench.quarters.most_on_gpu)
        if (not bench.quarters or bench.quarters.is_shared) and sum(map(runs_apart, bench.variants)) > 1:
            timing.warnings = list(dict.fromkeys([*timing.warnings, SHARED_PROCESS]))
        serial.save(task.state, timing)


def next_size(task: Task, timing: Timing) -> str | None:
    """A size that is not timed yet, or whose winning point has since failed while others are left."""
    for size in task.study.by_size(task.sizes or list(task.study.sizes)):
        for variant in task.variants:
            alive = set(task.alive(variant.name))
            if size in variant.sizes and alive & variant.points_at(task.study.sizes[size]).keys():
                samples = timing.sizes[size].variants.get(variant.name) if size in timing.sizes else None
                if samples is None or samples.point not in alive:
                    return size
    return None


def time_size(bench: Bench, baseline: str, pace: Pace = THOROUGH, ready: Ready | None = None) -> SizeTiming:
    """Entrants in `ready` are not set up again, and those that are set up here are added to it."""
    start, result, ready = time.perf_counter(), SizeTiming(), {} if ready is None else ready
    for variant in bench.variants:
        labels = [] if (variant.name, False) in ready else bench.points(variant)
        if labels and variant.is_sweep:
            screened = bench.task.known.get(variant.name, Known()).sweeps.get(bench.size_name, {})
            if screened.keys() != set(labels):
                screened = screening.screen(bench, variant, labels)
            result.sweeps[variant.name] = screened
            labels = sorted(screened, key=lambda label: (screened[label].dropped, screened[label].median_ms))
        # The winner starts from nothing: the samples that chose it were partly luck.
        if labels and (entrant := Entrant.enter(bench, variant, labels[0], pace.all_clocks)):
            ready[variant.name, False] = entrant
    entrants = [ready[variant.name, False] for variant in bench.variants if (variant.name, False) in ready]
    if not entrants:
        return result
    model = ready.get((baseline, False), entrants[0])
    twin = ready.get((model.variant.name, True)) or Entrant.enter(bench, model.variant, model.label, False, twin=True)
    if twin:
        ready[model.variant.name, True] = twin
    rule = dataclasses.replace(pace.rule, budget_s=bench.study.time_budget_s)
    _hold_rounds(bench, [*entrants, *filter(None, [twin])], rule, pace.turn_s)
    for entrant in entrants:
        largest = bench.size_name == bench.study.largest_size(entrant.variant)
        if pace.with_energy and largest and entrant.variant.uses_cupy and not entrant.failed:
            entrant.measure_energy()
    audit(bench, entrants)
    for entrant in ready.values():
        entrant.proven = entrant.samples.repeated_ms is None and not entrant.samples.unaudited
    result.empty_ms = device().empty_launch_ms() if bench.gpu else None
    result.variants = {entrant.variant.name: entrant.samples for entrant in entrants if not entrant.failed}
    if twin and not twin.failed and model.samples.repeated_ms is None:
        result.twin_of, result.twin = twin.variant.name, twin.samples
    result.seconds = time.perf_counter() - start
    return result


def _hold_rounds(bench: Bench, entrants: list[Entrant], rule: StoppingRule, turn_s: float) -> None:
    """Run the rounds, and start them again if a variant turns out to need a stream fence or a copy."""
    while True:
        for entrant in entrants:
            entrant.start_over()
        take_turns([functools.partial(each.turn, length_s=turn_s) for each in entrants], rule, random.Random())
        for entrant in entrants:
            if not (entrant.failed or entrant.proven):
                with bench.attempt(entrant.variant, entrant.label, "while being timed"):
                    entrant.note(entrant.player.review_habits())
        if not any(entrant.void for entrant in entrants if not entrant.failed):
            return
