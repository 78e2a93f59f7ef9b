"""A cost that falls on some calls only, which a median hides, and telling it from outside noise.

Noise only ever adds, and knows nothing of how many calls have gone before. So a cost counts if it returns at the same
place in every period of a long series, or if every stretch of the series has it while nothing took the variant's core.
"""

from collections.abc import Sequence

import numpy as np

STRETCHES = 5
# A period must have come round so often, and slow calls that fell at random would show one less often than this.
MIN_PERIODS, CHANCE = 4, 0.01
# What a cost must add to the mean, as a share and in ms. One that keeps to no period must add more.
SHARE, IRREGULAR_SHARE, GPU_FLOOR_MS, HOST_FLOOR_MS = 0.1, 0.25, 0.001, 0.005


def exceeds(mean_ms: float, usual_ms: float, on_host: bool, share: float = SHARE) -> bool:
    return mean_ms > (1 + share) * usual_ms + (HOST_FLOOR_MS if on_host else GPU_FLOOR_MS)


def was_preempted(time_ms: float, waited_ms: float) -> bool:
    return waited_ms > SHARE * time_ms


def is_uneven(times_ms: Sequence[float], on_host: bool) -> bool:
    return exceeds(float(np.mean(times_ms)), float(np.quantile(times_ms, 0.4)), on_host)


def means(times_ms: Sequence[float], preempted: Sequence[bool], on_host: bool) -> list[float]:
    """The mean of each stretch of consecutive calls, without the noise. Empty if no cost falls on only some."""
    times = np.array(times_ms)

    def folded(period: int) -> np.ndarray:
        return times[: times.size // period * period].reshape(-1, period)

    quick = float(np.quantile(times, 0.25))
    slow_share = np.mean([exceeds(ms, quick, on_host, IRREGULAR_SHARE) for ms in times])
    periods = range(2, times.size // MIN_PERIODS + 1)
    telling = [period for period in periods if slow_share ** (times.size // period) * sum(periods) < CHANCE]
    costs = {period: float(folded(period).min(0).mean()) for period in telling}
    # A multiple of the period has higher minima by chance, so the shortest that comes near is the true one.
    period = next((each for each, cost in costs.items() if cost >= (1 - SHARE) * max(costs.values())), None)
    if period and exceeds(costs[period], quick, on_host):
        steady = np.minimum(folded(period), (1 + IRREGULAR_SHARE) * folded(period).min(0))
        return [float(part.mean()) for part in np.array_split(steady, min(STRETCHES, len(steady)))]
    usual = float(np.median(times))
    found = [float(part.mean()) for part in np.array_split(np.where(preempted, usual, times), STRETCHES)]
    return found if exceeds(min(found), usual, on_host, IRREGULAR_SHARE) else []
