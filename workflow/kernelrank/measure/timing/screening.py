"""Quick times of a sweep's points, which only choose among them."""

import math
import random
import statistics

from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Screened
from kernelrank.formats.searches import Ledger, Probe, identity
from kernelrank.measure.bench import Bench
from kernelrank.measure.timing.entrant import Entrant
from kernelrank.measure.timing.rounds import StoppingRule, take_turns
from kernelrank.measure.worker.task import TIMING_SEED

# One turn is good to a few percent, so a point this far behind after it cannot be the best.
CLEAR_LOSER = 1.10
MAX_FINALISTS = 8
SCREENING_ROUNDS = (5, 15)
# In a search, which steers by them, a point that is no clear loser gets so many turns.
PROMISING_TURNS = 3


def probe(bench: Bench) -> None:
    """Time a search's batch of points at every size, into the ledger, from which a new worker can go on."""
    variant = bench.study.variants[next(iter(bench.task.ledgers))]
    for size in bench.study.by_size(variant.sizes):
        known = _known(bench, variant, size)
        labels = bench.task.alive_at(variant.name, bench.study.sizes[size])
        if any(identity(variant.labelled_points[label]) not in known for label in labels):
            with bench.fitting(size):
                bench.use(size, TIMING_SEED)
                _first_turns(bench, variant, bench.points(variant), PROMISING_TURNS)


def _known(bench: Bench, variant: Variant, size: str) -> dict[str, Screened]:
    probes = Ledger(folder).read() if (folder := bench.task.ledgers.get(variant.name)) else {}
    return {key: each.sizes[size] for key, each in probes.items() if size in each.sizes and not each.failure}


def _first_turns(bench: Bench, variant: Variant, labels: list[str], most_turns: int = 1) -> dict[str, Screened]:
    """One point in memory at a time. Those in the ledger are not run again."""
    known, screened = _known(bench, variant, bench.size_name), {}
    for label in labels:
        params = variant.labelled_points[label]
        if identity(params) not in known:
            best_ms = min((each.median_ms for each in known.values()), default=math.inf)
            if not (timed := _timed(bench, variant, label, best_ms, most_turns)):
                continue
            known[identity(params)] = timed
            if folder := bench.task.ledgers.get(variant.name):
                Ledger(folder).add(Probe(params, {bench.size_name: timed}))
        screened[label] = known[identity(params)]
    return screened


def _timed(bench: Bench, variant: Variant, label: str, best_ms: float, most_turns: int) -> Screened | None:
    entrant = Entrant.enter(bench, variant, label, all_clocks=False)
    if not (entrant and (median_ms := entrant.turn(last=True))):
        return None
    for _ in range(most_turns - 1 if median_ms <= CLEAR_LOSER * best_ms else 0):
        entrant.turn(last=False)
    return None if entrant.failed else Screened(statistics.median(entrant.ranked_ms), len(entrant.ranked_ms), True)


def screen(bench: Bench, variant: Variant, labels: list[str]) -> dict[str, Screened]:
    """One turn for every point, and then rounds among those that might be the best."""
    screened = _first_turns(bench, variant, labels)
    order = sorted(screened, key=lambda label: screened[label].median_ms)[:MAX_FINALISTS]
    close = [label for label in order if screened[label].median_ms <= CLEAR_LOSER * screened[order[0]].median_ms]
    if len(close) == 1:
        return screened | {close[0]: Screened(screened[close[0]].median_ms, screened[close[0]].samples, dropped=False)}
    finalists = [entrant for label in close if (entrant := Entrant.enter(bench, variant, label, all_clocks=False))]
    rule = StoppingRule(bench.study.time_budget_s / 2, min_rounds=SCREENING_ROUNDS[0], max_rounds=SCREENING_ROUNDS[1])
    take_turns([entrant.turn for entrant in finalists], rule, random.Random())
    for entrant in finalists:
        if not entrant.failed:
            screened[entrant.label] = Screened(statistics.median(entrant.ranked_ms), len(entrant.ranked_ms), False)
    return {label: point for label, point in screened.items() if label in bench.task.alive(variant.name)}
