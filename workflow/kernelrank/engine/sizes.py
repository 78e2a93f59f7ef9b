"""Timing one size: choose every sweep's best point, then let the variants take turns."""

import dataclasses
import functools
import random
import time

from kernelrank.config.model import STEADY
from kernelrank.engine import screening
from kernelrank.engine.audit import audit
from kernelrank.engine.bench import Bench
from kernelrank.engine.entrant import TURN_S, Entrant
from kernelrank.formats.measurements import SizeTiming
from kernelrank.timing.rounds import StoppingRule, take_turns

Ready = dict[tuple[str, bool], Entrant]  # by variant, and whether it is the twin


@dataclasses.dataclass(frozen=True)
class Pace:
    """What is measured besides the ranking, and how exactly. The checks are the same at any pace."""

    rule: StoppingRule  # with the study's budget
    all_clocks: bool = True
    with_extras: bool = True  # energy, ceilings, the card's state and the sanitizer
    turn_s: float = TURN_S


THOROUGH = Pace(StoppingRule(0))
# For someone who is waiting. An interval of this half-width still tells a difference of 1% from none.
# On a GPU clock, a run of half a millisecond is steady enough to give it with one sample a turn.
BRISK = Pace(
    StoppingRule(0, precision=0.005, min_rounds=7, max_rounds=12), all_clocks=False, with_extras=False, turn_s=0.0008
)


def time_size(bench: Bench, names: list[str], pace: Pace = THOROUGH, ready: Ready | None = None) -> SizeTiming:
    """Entrants in `ready` are not set up again, and those that are set up here are added to it."""
    start, result, ready = time.perf_counter(), SizeTiming(), {} if ready is None else ready
    variants = [variant for variant in bench.task.variants if variant.name in names and bench.points(variant)]
    bench.load_for(variants)
    for variant in variants:
        labels = [] if (variant.name, False) in ready else bench.points(variant)
        if labels and variant.is_sweep:
            screened = result.sweeps[variant.name] = screening.screen(bench, variant)
            labels = sorted(screened, key=lambda label: (screened[label].dropped, screened[label].median_ms))
        # The winner starts from nothing: the samples that chose it were partly luck.
        if labels and (entrant := Entrant.enter(bench, variant, labels[0], pace.all_clocks)):
            ready[variant.name, False] = entrant
    entrants = [ready[variant.name, False] for variant in variants if (variant.name, False) in ready]
    if not entrants:
        return result
    model = ready.get((bench.study.baseline, False), entrants[0])
    twin = ready.get((model.variant.name, True)) or Entrant.enter(bench, model.variant, model.label, False, twin=True)
    if twin:
        ready[model.variant.name, True] = twin
    rule = dataclasses.replace(pace.rule, budget_s=bench.study.time_budget_s)
    _hold_rounds(bench, [*entrants, *filter(None, [twin])], rule, pace.turn_s)
    for entrant in entrants:
        entrant.count_bursts()
        if entrant.variant.apply and not entrant.failed:
            entrant.time_sites()
        largest = bench.size_name == bench.study.largest_size(bench.study.variants[entrant.variant.name])
        if pace.with_extras and largest and entrant.on_device and not entrant.failed:
            entrant.measure_energy()
    bench.other = bench.other if bench.task.keeps_cases else {}
    audit(bench, entrants)
    for entrant in ready.values():
        entrant.proven = entrant.samples.repeated_ms is None and not entrant.samples.unaudited
    result.empty_ms = bench.device.empty_launch_ms()
    result.variants = {entrant.variant.name: entrant.samples for entrant in entrants if not entrant.failed}
    if twin and not twin.failed and not (model.samples.repeated_ms or model.samples.typical_ms):
        result.twin_of, result.twin = twin.variant.name, twin.samples
    result.seconds = time.perf_counter() - start
    return result


def _hold_rounds(bench: Bench, entrants: list[Entrant], rule: StoppingRule, turn_s: float) -> None:
    """Run the rounds, and start them again if a variant turns out to need a stream fence or a copy."""
    while True:
        for entrant in entrants:
            entrant.start_over()
        by_graph = all(each.graph for each in entrants if each.on_device and STEADY in each.variant.clocks)
        turns = [functools.partial(each.turn, length_s=turn_s, by_graph=by_graph) for each in entrants]
        take_turns(turns, rule, random.Random())
        for entrant in entrants:
            if not (entrant.failed or entrant.proven):
                with bench.attempt(entrant.variant, entrant.label, "while being timed"):
                    entrant.note(entrant.player.review_habits())
        if not any(entrant.void for entrant in entrants if not entrant.failed):
            return
