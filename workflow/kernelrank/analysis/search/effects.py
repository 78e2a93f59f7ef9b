"""What a search's points show: how the best time fell, and which params matter."""

import itertools
import math
import statistics
from dataclasses import dataclass

from kernelrank.formats.measurements import Value
from kernelrank.formats.searches import Search


@dataclass(frozen=True)
class Effect:
    param: str
    best: Value
    costs: dict[Value, float]  # for each other value: the best time that was found with it, over the best of all
    untried: list[Value]
    failing: list[Value]  # every point with it failed

    @property
    def typical_cost(self) -> float | None:
        return statistics.median(self.costs.values()) if self.costs else None


def times_ms(search: Search, size: str) -> list[float]:
    """Infinite for a point that failed, or does not run at this size."""
    return [math.inf if p.failure or size not in p.sizes else p.sizes[size].median_ms for p in search.points]


def best_so_far_ms(search: Search, size: str) -> list[float]:
    return list(itertools.accumulate(times_ms(search, size), min))


def effects(search: Search, size: str) -> list[Effect]:
    """The param that matters most comes first."""
    times = times_ms(search, size)
    if math.isinf(least := min(times, default=math.inf)):
        return []
    found = []
    for param, values in search.choices.items():
        best = search.points[times.index(least)].params[param]
        with_it = {
            value: [(ms, point) for ms, point in zip(times, search.points, strict=True) if point.params[param] == value]
            for value in values
            if value != best
        }
        fastest = {value: min((ms for ms, _ in tried), default=math.inf) for value, tried in with_it.items()}
        costs = {value: ms / least for value, ms in fastest.items() if math.isfinite(ms)}
        failing = [value for value, tried in with_it.items() if tried and all(point.failure for _, point in tried)]
        untried = [value for value, tried in with_it.items() if not tried]
        found += [Effect(param, best, costs, untried, failing)] if with_it else []
    return sorted(found, key=lambda effect: -(effect.typical_cost or 0))
