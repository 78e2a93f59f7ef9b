"""Times that stand while other variants are timed: after an edit, or where a study is timed in groups.

A carried time is the one that was measured. Its interval grows by how far the machine has moved since, as the variants
that were timed on both occasions show. A variant that is so near a new one that this could matter is timed again.
"""

import dataclasses
import math
import statistics
from collections.abc import Collection
from typing import TypeVar

from kernelrank.analysis import footing
from kernelrank.config.model import COLD, STEADY, Study
from kernelrank.formats.measurements import BROKEN_PROBLEM, Samples, SizeTiming, Timing

T = TypeVar("T")
# The baseline may agree with its earlier self by luck. Medians of one kernel differ by about this between processes.
LEAST_DRIFT = 0.003
# A rival is within the tie, twice its drift and this share.
NEAR = 0.02


def _median_ms(samples: Samples, clock: str) -> float:
    return statistics.median(value for turn in samples.on(clock) for value in turn)


def has(timing: Timing, name: str) -> bool:
    return any(name in size.variants for size in timing.sizes.values())


def of(earlier: Timing | None, study: Study, unchanged: Collection[str]) -> Timing | None:
    """What still stands of it. Nothing does if it was disturbed or short of memory, or has no baseline to go by."""
    if (
        not earlier
        or earlier.warnings
        or earlier.unfit
        or not (study.baseline in unchanged and has(earlier, study.baseline))
    ):
        return None
    failures = {name: points for name, points in earlier.failures.items() if name in unchanged}
    if any(each.message.startswith(BROKEN_PROBLEM) for points in failures.values() for each in points.values()):
        return None
    return dataclasses.replace(only(earlier, unchanged), sanitized={})


def only(timing: Timing, names: Collection[str]) -> Timing:
    def kept(table: dict[str, T]) -> dict[str, T]:
        return {name: value for name, value in table.items() if name in names}

    sizes = {
        name: dataclasses.replace(size, variants=kept(size.variants), sweeps=kept(size.sweeps))
        for name, size in timing.sizes.items()
    }
    return dataclasses.replace(timing, sizes=sizes, failures=kept(timing.failures))


def joined(old: Timing, new: Timing, clock: str) -> Timing:
    sizes = {name: _joined(size, new.sizes.get(name), clock) for name, size in old.sizes.items()}
    return dataclasses.replace(
        new,
        sizes=new.sizes | sizes,
        warnings=list(dict.fromkeys([*old.warnings, *new.warnings])),
        ceilings=old.ceilings | new.ceilings,
        own_processes=max(new.own_processes, 1 + bool(old.sizes and old.machine.gpu), old.own_processes),
    )


def _joined(old: SizeTiming, new: SizeTiming | None, clock: str) -> SizeTiming:
    if new is None:
        return old
    both = [(old.variants[name], now) for name, now in new.variants.items() if name in old.variants]
    both = [(then, now) for then, now in both if now.on(COLD if clock == STEADY else clock)]  # not on another device's
    clock = COLD if clock == STEADY and not all(each.on(STEADY) for pair in both for each in pair) else clock
    moves = [
        abs(math.log(_median_ms(now, clock) / _median_ms(then, clock))) for then, now in both if then.point == now.point
    ]
    drift = max(statistics.median(moves) if moves else NEAR, LEAST_DRIFT)
    carried = {
        name: dataclasses.replace(samples, age=samples.age + 1, drift=math.hypot(samples.drift, drift))
        for name, samples in old.variants.items()
    }
    return dataclasses.replace(new, variants=carried | new.variants, sweeps=old.sweeps | new.sweeps)


def _final(timing: Timing, study: Study, name: str) -> tuple[float, float] | None:
    """The logarithm of its Final, and its drift."""
    found = {size: timing.sizes[size].variants.get(name) for size in study.final_sizes if size in timing.sizes}
    samples = {size: each for size, each in found.items() if each and each.on(study.rank_by)}
    if not samples or len(samples) < len(found):
        return None
    final = study.final({size: _median_ms(each, study.rank_by) for size, each in samples.items()})
    return math.log(final), statistics.fmean(each.drift for each in samples.values())


def _age(timing: Timing, name: str) -> int:
    return max(size.variants[name].age for size in timing.sizes.values() if name in size.variants)


def rivals(timing: Timing, study: Study, changed: Collection[str], ahead: bool = False) -> list[str]:
    """The variants that are near a changed one, and were not timed in the same rounds as it.

    With `ahead`, the times are from before the change, and show which will probably be near.
    """
    study = footing.shared(study, timing)
    finals = {
        name: final for name in study.variants if name != study.baseline and (final := _final(timing, study, name))
    }
    return [
        name
        for name, (time, drift) in finals.items()
        if any(
            abs(time - finals[other][0]) < study.tie + NEAR + 2 * max(drift, finals[other][1])
            and (name not in changed if ahead else _age(timing, name) > _age(timing, other))
            for other in finals.keys() & changed
        )
    ]


def fastest_first(timing: Timing, study: Study, names: Collection[str]) -> list[str]:
    study = footing.shared(study, timing)
    finals = {name: final for name in names if (final := _final(timing, study, name))}
    return sorted(finals, key=finals.__getitem__)
