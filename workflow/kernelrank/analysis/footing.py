"""Which clock a study is ranked on, where some variants have no time in a graph."""

import dataclasses

from kernelrank.analysis import phrases
from kernelrank.config.model import COLD, STEADY, Study
from kernelrank.formats.measurements import Screened, Timing


def uncaptured(timing: Timing) -> dict[str, str]:
    """The variants on the GPU's clocks that lack `steady` at some size, and why. Older recordings give no reason."""
    found: dict[str, str] = {}
    for size in timing.sizes.values():
        for name, samples in size.variants.items():
            if samples.on(COLD) and not samples.on(STEADY) and samples.point not in timing.failures.get(name, {}):
                found[name] = found.get(name) or samples.uncaptured
    return found


def shared(study: Study, timing: Timing) -> Study:
    """A graph's time is never ranked against a stream's."""
    return dataclasses.replace(study, rank_by=COLD) if study.rank_by == STEADY and uncaptured(timing) else study


def about_study(study: Study, timing: Timing) -> list[str]:
    reasons = {name: reason for name, reason in uncaptured(timing).items() if reason}
    if study.rank_by != STEADY or not reasons:
        return []
    first = next(iter(reasons))
    why = f"{first}: {reasons[first]}" if len(reasons) > 1 else reasons[first]
    return [
        f"All variants are ranked on the cold clock, one call at a time, since {phrases.listed(list(reasons))} cannot "
        f"be replayed in a graph ({why})."
    ]


def of_points(points: dict[str, Screened]) -> dict[str, Screened]:
    """The same rule, among the points of one sweep."""
    if all(each.in_stream_ms for each in points.values()):
        return points
    return {
        label: dataclasses.replace(each, median_ms=each.in_stream_ms or each.median_ms, in_stream_ms=None)
        for label, each in points.items()
    }
