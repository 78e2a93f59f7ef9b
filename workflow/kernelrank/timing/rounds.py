"""Variants take turns in shuffled rounds until their intervals are tight or their time is spent.

Whatever drifts during a run (clocks, temperature, a neighbour) then touches every variant alike.
"""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# Takes one turn and returns its median, or None if it failed. Its argument says that the turn may be the last.
Turn = Callable[[bool], float | None]

# Turns a median absolute deviation into the 95% half-width of a median: 1.96 * 1.483 * 1.253.
MAD_TO_HALF_WIDTH = 3.64
# A variant gets a third turn beyond its budget unless one takes longer than this.
SLOW_TURN_S = 5.0
# Two runs of a study differ by this much anyway.
FINEST_MS = 0.00001
# A variant that is far behind the fastest needs a median that is good only to a share of its lag, up to a limit.
SHARE_OF_LAG, COARSEST = 0.05, 0.01
# Among a few turns, one that is off by this share leaves no rank certain. More turns may take another budget, or this.
DISTURBED, OVERTIME_S = 0.05, 0.5
# A larger budget than the usual one buys as many times more rounds, up to so many times.
USUAL_BUDGET_S, MAX_STRETCH = 2.0, 20


@dataclass(frozen=True)
class StoppingRule:
    budget_s: float  # for each variant
    # Two intervals of this half-width stay well inside the default tie of 1%.
    precision: float = 0.0025
    # Fewer rounds give no trustworthy spread, and more buy little once the noise is drift.
    min_rounds: int = 10
    max_rounds: int = 60

    @property
    def last_round(self) -> int:
        return round(self.max_rounds * min(max(self.budget_s / USUAL_BUDGET_S, 1), MAX_STRETCH))

    def are_tight(self, variants: Sequence[Sequence[float]]) -> bool:
        """Each variant is the medians of its turns."""
        if min(map(len, variants)) < self.min_rounds:
            return False
        centres = list(map(statistics.median, variants))
        for medians, centre in zip(variants, centres, strict=True):
            half_width = MAD_TO_HALF_WIDTH * statistics.median(abs(each - centre) for each in medians)
            for_its_lag = min(SHARE_OF_LAG * (centre - min(centres)), COARSEST * centre)
            if half_width / math.sqrt(len(medians)) > max(self.precision * centre, for_its_lag, FINEST_MS):
                return False
        return True

    def is_last_affordable(self, turns: int, spent_s: float) -> bool:
        """Whether the next turn is the last one within the budget. Two turns give an interval, but a very wide one."""
        if not turns:
            return False
        each_s = spent_s / turns
        return spent_s + 2 * each_s > self.budget_s and (turns >= 2 or each_s > max(self.budget_s, SLOW_TURN_S))

    def needs_overtime(self, medians: Sequence[float], spent_s: float) -> bool:
        """Whether to go on beyond the budget, until the other turns outvote one that was disturbed."""
        affordable = spent_s * (1 + 1 / len(medians)) <= self.budget_s + max(self.budget_s, OVERTIME_S)
        return affordable and len(medians) < self.min_rounds and max(medians) > (1 + DISTURBED) * min(medians)


@dataclass
class _Taker:
    turn: Turn
    medians: list[float] = field(default_factory=list)
    spent_s: float = 0.0


def take_turns(
    turns: Sequence[Turn], rule: StoppingRule, rng: random.Random, now: Callable[[], float] = time.perf_counter
) -> None:
    takers = [_Taker(turn) for turn in turns]
    for number in range(1, rule.last_round + 1):
        if not takers:
            return
        closing = number == rule.last_round or rule.are_tight([taker.medians for taker in takers])
        rng.shuffle(takers)
        staying = []
        for taker in takers:
            last = closing or rule.is_last_affordable(len(taker.medians), taker.spent_s)
            start = now()
            median = taker.turn(last)
            taker.spent_s += now() - start
            if median is None or closing:
                continue
            taker.medians.append(median)
            if not last or rule.needs_overtime(taker.medians, taker.spent_s):
                staying.append(taker)
        takers = staying
