"""Holding a variant's runs against the distribution of a random reference.

Some runs of the reference show which values each element takes. By those, any further run comes to a few numbers.
Those of the variant's runs and of the reference's other runs then meet in a Kolmogorov-Smirnov test, whose false alarms
are bounded whatever the distribution is.
"""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernelrank.checking import values
from kernelrank.checking.limits import Expected
from kernelrank.checking.problem import Case
from kernelrank.checking.tensors import Tensor
from kernelrank.support import dtypes, units

# The most often that a variant with the reference's own distribution fails one test, over all its outputs.
FALSE_ALARMS = 1e-6
# Of an output, so many elements are followed, with those at both ends among them.
ELEMENTS, ENDS = 4096, 64
# A small output gets more runs, as far as the time for them goes.
DRAWS, MIN_RUNS, MAX_RUNS, BUDGET_S = 1 << 18, 64, 1024, 2.0
# Values count as the same within so many steps of a narrow type, and as new beyond so many times that.
STEPS, NEW = 4, 3
# Rounding may move one of the numbers by this much in every run, which many runs would tell.
SLACK = 0.002
DEPENDENT = "the elements of one call are not drawn independently"
# What is wrong if a number is too high, and if it is too low where no other number shows that.
WORDS = {
    "repeats": ("its draws repeat from one call to the next", ""),
    "new": ("it gives values that the reference never does", "it gives too few of the rare values"),
    "usual": ("it gives the likely values too often", "it gives the likely values too seldom"),
    "size": ("its values are too far from zero", "its values are too near to zero"),
    "place": ("its values are too high", "its values are too low"),
    "spread": ("its values vary too much", "its values vary too little"),
    "together": (DEPENDENT, ""),
    "pattern": (DEPENDENT, ""),
}

Runs = dict[str, Any]  # by output: a row of elements for each run


def _followed(size: int) -> list[slice]:
    if size <= ELEMENTS:
        return [slice(0, size)]
    return [slice(0, ENDS), slice(ENDS, size - ENDS, size // (ELEMENTS - 2 * ENDS) + 1 | 1), slice(size - ENDS, size)]


def gathered(case: Case, run: Callable[[], Mapping[str, Tensor]], runs: int, budget_s: float = math.inf) -> Runs:
    rows: dict[str, list[Any]] = {name: [] for name in sorted(case.random)}
    deadline = time.perf_counter() + budget_s
    for number in range(runs):
        if number >= MIN_RUNS and number % 2 == 0 and time.perf_counter() > deadline:
            break
        outputs = run()
        for name, listed in rows.items():
            parts = _followed(case.expected[name].values.data.size)
            listed.append(np.concatenate([values.on_host(outputs[name], part) for part in parts]).real)
    return {name: np.nan_to_num(np.stack(listed), nan=np.inf, posinf=np.inf) for name, listed in rows.items()}


class Distribution:
    """Of the random outputs of one case."""

    def __init__(self, case: Case) -> None:
        self._case = case
        fewest = min(min(case.expected[name].values.data.size, ELEMENTS) for name in case.random)
        wanted = max(min(DRAWS // fewest, MAX_RUNS), MIN_RUNS) // 2 * 2
        self._known = gathered(case, case.again, wanted, BUDGET_S / 2)
        self.runs = len(next(iter(self._known.values())))
        self._others = gathered(case, case.again, self.runs)

    def objection(self, run: Callable[[], Mapping[str, Tensor]], rtol: Mapping[str, float]) -> str | None:
        got = gathered(self._case, run, self.runs, BUDGET_S)
        chance = FALSE_ALARMS / len(got) / (len(WORDS) + 1)
        for name, own in got.items():
            expected, both = self._case.expected[name], np.concatenate([own, self._others[name][: len(own)]])
            with np.errstate(all="ignore"):
                reason = _difference(self._known[name], both, _reach(expected, both, rtol.get(name, 0.0)), chance)
            if reason:
                return f"{name} is random, and over {len(own)} runs {reason}."
        return None


def _reach(expected: Expected, runs: Any, rtol: float) -> Any:
    """How far from each value another still counts as the same."""
    if not dtypes.is_float(expected.dtype):
        return np.zeros(runs.shape)
    share = max(min(expected.gross_share, STEPS * expected.step) if expected.is_narrow else expected.gross_share, rtol)
    return np.where(np.isfinite(runs), min(share, 1 / NEW / STEPS) * (abs(runs) + expected.scale), 0.0)


def _difference(known: Any, both: Any, reach: Any, chance: float) -> str | None:
    """`both` has the variant's runs, and then as many of the reference's."""
    known, runs = np.sort(known, axis=0), len(both) // 2

    def below(bounds: Any, side: Any) -> Any:
        columns = (np.searchsorted(each, limits, side) for each, limits in zip(known.T, bounds.T, strict=True))
        return np.stack(list(columns), axis=1) / len(known)

    low, high = below(both - reach, "left"), below(both + reach, "right")
    is_new = below(both - NEW * reach, "left") == below(both + NEW * reach, "right")
    place, usual = (low + high - 1) / 2, (high - low).mean(1)
    outward = place * np.sign(known[0] + known[-1] + known[len(known) // 2])
    numbers = {
        "repeats": (both[::2] == both[1::2]).mean(1) if _is_discrete(known) else (both[::2] == both[1::2]).all(1) * 1.0,
        "new": is_new.mean(1),
        "usual": usual,
        "size": outward.mean(1),
        "place": place.mean(1),
        "spread": abs(place).mean(1),
        "together": abs(place.mean(1)) + abs(usual - _own_share(known, reach.mean(0))),
        "pattern": np.max([_likeness(each) for each in (place, outward, high - low)], axis=0),
    }
    for name, each in numbers.items():
        own, others = np.split(np.nan_to_num(each), 2)
        least = math.sqrt((1 - math.log(chance)) / len(own))
        for words, (first, second) in zip(WORDS[name], ((own, others), (others, own)), strict=True):
            if words and _lead(first - SLACK, second) >= least:
                if all(WORDS[name]) and _lead(second - SLACK, first) >= least / 3:  # not shifted, but spread wider
                    return DEPENDENT
                shares = f" ({units.percent(own.mean())}, against {units.percent(others.mean())})"
                return words + shares * (name in ("repeats", "new"))
    excess = is_new[:runs].sum(0) - is_new[runs:].sum(0)
    if odd := int((excess >= math.sqrt(runs * math.log(excess.size / chance))).sum()):
        return f"{odd:,} of the {excess.size:,} elements followed keep having values that the reference never gives"
    return None


def _likeness(rows: Any) -> Any:
    """For each run, how far its elements stray together with those some places on: along a row, or down a column."""
    count = rows.shape[1]
    spectrum = np.fft.rfft(rows - rows.mean(0), 2 << count.bit_length())
    return abs(np.fft.irfft(abs(spectrum) ** 2)[:, 1:count]).max(1, initial=0) / count


def _is_discrete(known: Any) -> bool:
    return bool((known[1:] == known[:-1]).any())


def _own_share(known: Any, reach: Any) -> float:
    """About what `usual` is for the reference. Any number would keep the test valid."""
    some = known[:: max(len(known) // MIN_RUNS * 4, 4)]
    return float(np.mean([(abs(known - row) <= reach).mean() for row in some]))


def _lead(first: Any, second: Any) -> float:
    """By how much more of `first` than of `second` lies above some number."""
    ends = np.sort(first)
    return float(np.max(np.searchsorted(np.sort(second), ends, "left") - np.searchsorted(ends, ends, "left"))) / len(
        ends
    )
