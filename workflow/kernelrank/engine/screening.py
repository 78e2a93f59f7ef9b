"""Quick times of a sweep's points, which only choose among them."""

import dataclasses
import functools
import math
import random

from kernelrank.analysis import footing
from kernelrank.checking.problem import TIMING_SEED
from kernelrank.config.variant import Variant
from kernelrank.engine.bench import Bench
from kernelrank.engine.entrant import Entrant
from kernelrank.formats.measurements import Screened
from kernelrank.store.points import Facts, PointStore
from kernelrank.timing.rounds import StoppingRule, take_turns

# One turn is good to a few percent, so a point this far behind after it cannot be the best.
CLEAR_LOSER = 1.10
MAX_FINALISTS = 8
# A point that wins by luck is then within the default tie of the best.
AMONG_FINALISTS = StoppingRule(0, precision=0.005, min_rounds=5, max_rounds=15)
# In a search, which steers by them, a point that is no clear loser gets so many turns.
PROMISING_TURNS = 3


def try_points(bench: Bench, variant: Variant) -> None:
    bench.use(TIMING_SEED)
    bench.load_for([variant])
    _first_turns(bench, variant, bench.store(variant), PROMISING_TURNS)


def _first_turns(bench: Bench, variant: Variant, store: PointStore, most_turns: int = 1) -> dict[str, Screened]:
    """One point in memory at a time. Those that the store has are not run again."""
    size, screened = bench.size_name, {}
    best_ms = min(
        (each.screened[size].median_ms for each in store.points.values() if size in each.screened), default=math.inf
    )
    for label in bench.points(variant):
        params = variant.labelled_points[label]
        if size not in store.of(params).screened and (timed := _timed(bench, variant, label, best_ms, most_turns)):
            store.add(Facts(params, screened={size: timed}))
            best_ms = min(best_ms, timed.median_ms)
        if known := store.of(params).screened.get(size):
            screened[label] = known
    return screened


def _timed(bench: Bench, variant: Variant, label: str, best_ms: float, most_turns: int) -> Screened | None:
    entrant = Entrant.enter(bench, variant, label, all_clocks=False, ranked=False)
    if not (entrant and (median_ms := entrant.turn(last=True))):
        return None
    for _ in range(most_turns - 1 if median_ms <= CLEAR_LOSER * best_ms else 0):
        entrant.turn(last=False)
    return None if entrant.failed else entrant.screened(dropped=True)


def screen(bench: Bench, variant: Variant) -> dict[str, Screened]:
    """One turn for every point, and then rounds among those that might be the best, unless they have had them."""
    store = bench.store(variant)
    screened = _first_turns(bench, variant, store)
    first = footing.of_points(screened)
    order = sorted(first, key=lambda label: first[label].median_ms)[:MAX_FINALISTS]
    close = [label for label in order if first[label].median_ms <= CLEAR_LOSER * first[order[0]].median_ms]
    if len(close) > 1 and any(screened[label].dropped for label in close):
        finalists = [
            entrant
            for label in close
            if (entrant := Entrant.enter(bench, variant, label, all_clocks=False, ranked=False))
        ]
        rule = dataclasses.replace(AMONG_FINALISTS, budget_s=bench.study.time_budget_s / 2)
        by_graph = all(each.graph for each in finalists)
        take_turns([functools.partial(each.turn, by_graph=by_graph) for each in finalists], rule, random.Random())
        for entrant in (each for each in finalists if not each.failed):
            timed = screened[entrant.label] = entrant.screened(dropped=False)
            store.add(Facts(variant.labelled_points[entrant.label], screened={bench.size_name: timed}))
    alive = bench.points(variant)
    return {
        label: dataclasses.replace(each, dropped=label not in close)
        for label, each in footing.of_points(screened).items()
        if label in alive
    }
