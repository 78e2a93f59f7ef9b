"""Medians with their uncertainty, from samples that were taken in rounds.

Samples of one turn are not independent, and neither are neighbouring rounds, so the bootstrap draws blocks of whole
rounds. Variants with equally many rounds get the same draws: what drifted under both then cancels in their ratio.
"""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

DRAWS = 1000

Floats = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    value: float
    draws: Floats | None = None  # None: exact, or measured once; either way it has no interval
    rounds: int = 0

    def __truediv__(self, other: "Estimate") -> "Estimate":
        if self.draws is None or other.draws is None:
            return Estimate(self.value / other.value)
        return Estimate(self.value / other.value, self.draws / other.draws, min(self.rounds, other.rounds))

    def __sub__(self, other: "Estimate") -> "Estimate":
        if self.draws is None or other.draws is None:
            return Estimate(self.value - other.value)
        return Estimate(self.value - other.value, self.draws - other.draws, min(self.rounds, other.rounds))

    def __rtruediv__(self, amount: float) -> "Estimate":
        return Estimate(amount / self.value, None if self.draws is None else amount / self.draws, self.rounds)

    def interval(self, confidence: float = 0.95) -> tuple[float, float] | None:
        """The wider of the percentile interval, which follows two modes, and Student's, which allows for few rounds."""
        if self.draws is None:
            return None
        from scipy.special import stdtrit  # slow to import, and the engine needs no interval

        tail = (1 - confidence) / 2
        factor = float(stdtrit(self.rounds - 1, 1 - tail)) * math.sqrt(self.rounds / (self.rounds - 1))
        if self.value > 0 and (self.draws > 0).all():
            reach = math.exp(min(factor * float(np.log(self.draws).std()), 50))
            low, high = self.value / reach, self.value * reach
        else:
            reach = factor * float(self.draws.std())
            low, high = self.value - reach, self.value + reach
        first, last = np.quantile(self.draws, [tail, 1 - tail])
        return min(low, float(first)), max(high, float(last))


def median(rounds: Sequence[Sequence[float]], occasion: str = "") -> Estimate:
    """`occasion` names the set of rounds. Only estimates of one occasion are paired."""
    value = float(np.median(np.concatenate(rounds)))
    count = len(rounds)
    if count < 2 or not math.isfinite(value):
        return Estimate(value)
    width = min(map(len, rounds))
    samples = np.array([turn[:width] for turn in rounds], np.float64)
    rng = np.random.default_rng([zlib.crc32(occasion.encode()), count])
    block = max(1, int(count ** (1 / 3)))
    starts = rng.integers(0, count, (DRAWS, -(-count // block), 1))
    chosen = (starts + np.arange(block)).reshape(DRAWS, -1)[:, :count] % count
    draws = np.median(samples[chosen].reshape(DRAWS, -1), axis=1)
    return Estimate(value, draws + _tick_noise(samples), count)


def drifted(estimate: Estimate, share: float, occasion: int) -> Estimate:
    """With the doubt of a time from an earlier occasion. All of that occasion share it, so their ratios have none."""
    if estimate.draws is None or not share:
        return estimate
    moves = np.random.default_rng(occasion).normal(0, share, DRAWS)
    return Estimate(estimate.value, estimate.draws * np.exp(moves), estimate.rounds)


def in_any_run(estimate: Estimate, share: float, name: str) -> Estimate:
    """With what differs from run to run, such as where memory lies. That moves all sizes of one variant together."""
    return drifted(estimate, share, zlib.crc32(name.encode()))


def _tick_noise(samples: Floats) -> Floats | float:
    """A clock that ticks repeats its readings, and a median that never moves would claim to be exact."""
    readings = np.unique(samples)
    if not 1 < len(readings) <= samples.size / 2:
        return 0.0
    tick = min(float(np.diff(readings).min()), abs(float(readings[0])))
    return np.random.default_rng(zlib.crc32(samples.tobytes())).uniform(-tick / 2, tick / 2, DRAWS)


def combined(estimates: Mapping[str, Estimate], mean: Callable[[Mapping[str, Any]], Any]) -> Estimate:
    """`mean` of their values, and of each of their draws."""
    value = float(mean({name: each.value for name, each in estimates.items()}))
    if any(each.draws is None for each in estimates.values()):
        return Estimate(value)
    draws = mean({name: each.draws for name, each in estimates.items()})
    return Estimate(value, draws, min(each.rounds for each in estimates.values()))
