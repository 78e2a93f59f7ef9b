"""Ranks, shared by variants that cannot be told apart."""

from collections.abc import Mapping

from kernelrank.analysis.statistics import Estimate

# Stricter than the intervals that are shown: at 95%, one study in twenty would crown noise.
CONFIDENCE = 0.99


def is_slower(time: Estimate, than: Estimate, margin: float) -> bool:
    """Whether it is slower by `margin` or more, and the data rule out that it is no slower at all."""
    ratio = time / than
    bounds = ratio.interval(CONFIDENCE)
    return ratio.value >= 1 + margin and (ratio.value if bounds is None else bounds[0]) > 1


def ranks(times: Mapping[str, Estimate], margin: float) -> dict[str, int]:
    """As in sport: 1, 1, 3. Each is held against its group's fastest, so small steps cannot chain into one tie."""
    result: dict[str, int] = {}
    leader = None
    for place, name in enumerate(sorted(times, key=lambda name: times[name].value), 1):
        if leader is None or is_slower(times[name], times[leader], margin):
            leader, result[name] = name, place
        else:
            result[name] = result[leader]
    return result
