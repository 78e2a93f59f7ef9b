"""Holding an output against its reference, element by element and as a whole."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelrank.checking import values
from kernelrank.checking.limits import CHUNK, Expected, chunks
from kernelrank.checking.problem import Case
from kernelrank.checking.tensors import Tensor, count
from kernelrank.config.variant import Tolerance
from kernelrank.support import dtypes

# 16-bit intermediates put noise on every element, and its tail crosses any limit that a bug would not. So an output
# passes if its median element stays within this share of its limit, and its worst within so many medians.
NOISE_MEDIAN, NOISE_TAIL = 0.6, 16
# Or if at most this share of its elements are beyond their limits, and none by more than so many times.
RARE, RARE_REACH = 5e-5, 4
# Rounding errs both ways. In steps by the size of an element: 16-bit code may truncate, or round a common factor.
MAX_BIAS_STEPS = {1: 0.2, 2: 0.8}
# A statistic counts by so many of its standard errors, and from so many elements.
SURE, MIN_ELEMENTS = 4, 16
# An output must follow this share of the reference's variation, if that is so many times the reference's own noise.
FOLLOWED, ABOVE_NOISE = 0.5, 3
# No precision explains an error of this size.
GROSS_ERROR = 0.5


@dataclass
class Scan:
    bad: int = 0
    unwritten: int = 0
    not_finite: int = 0
    first: int = 0
    error: float = 0.0  # the largest, relative to each value plus the output's scale
    worst: float = 0.0  # the largest error as a multiple of its element's limit
    hopeless: bool = False  # no movement could excuse what was seen

    @property
    def is_gross(self) -> bool:
        return bool(self.bad and (self.unwritten or self.not_finite or not 0 < self.error <= GROSS_ERROR))


def _in_whole(part: Any, places: Any) -> Any:
    """From places in a part, which is a slice or a list of places itself, to those in the flat output."""
    return part.start + places if isinstance(part, slice) else part[places]


class Comparison:
    """`poison` is the byte that the output started with."""

    def __init__(
        self, got: Tensor, case: Case, expected: Expected, stated: Tolerance | None, poison: int | None = None
    ) -> None:
        self.got, self.case, self.expected = got.to(expected.values.device), case, expected
        self.stated, self.poison = stated, poison
        self._is_float = dtypes.is_float(expected.dtype)

    def scan(self) -> Scan:
        got, expected = self.got, self.expected
        if got.dtype == expected.values.dtype and got.same_bytes(expected.values):
            return Scan()
        with np.errstate(all="ignore"):
            scan = self._scan()
            if scan.bad and self._is_float and self.stated is None and expected.look_for_large_values():
                scan = self._scan()
            if scan.bad and scan.hopeless and self._is_float and expected.noise is None and not scan.not_finite:
                self.case.reruns.measure_noise()
                scan = self._scan() if expected.is_noise else scan
            while scan.bad and not scan.hopeless and not self._is_noise(scan):
                if not self.case.reruns.nudge(expected.share_and_nudge[1]):
                    break
                scan = self._scan()
            if scan.bad and (self._is_noise(scan) or self._moves_as_far(scan)):
                scan.bad = 0
        return scan

    def flaw(self, scan: Scan) -> str | None:
        """What is wrong with the whole, where every element is within its limit."""
        expected = self.expected
        if not (scan.error and self._is_float and expected.dtype.kind != "c") or expected.is_noise:
            return None
        if expected.is_narrow and self.stated is None and (bias := self._bias()):
            return f"its elements are {abs(bias):.2%} too {'large' if bias > 0 else 'small'} on average"
        if 2 * scan.error * expected.scale > FOLLOWED * expected.spread > 0 and self._is_flat():
            return (
                f"the reference varies by only {expected.spread:.2g} around its mean, and this does not follow that "
                "variation"
            )
        return None

    @property
    def _by_noise(self) -> bool:
        return self._is_float and self.expected.is_16_bit and self.stated is None

    @property
    def _rare(self) -> float:
        return RARE * int(self.got.data.size) * self._by_noise

    def _scan(self) -> Scan:
        got, expected = self.got, self.expected
        if self._is_float:
            moved = 0.0 if self.stated else expected.movement
            limits = *expected.limits(self.stated), (moved.data, moved.dtype) if isinstance(moved, Tensor) else moved
            pair = got.data, expected.values.data, (got.dtype, expected.values.dtype)
            if (error := got.device.largest_error(*pair, limits, expected.scale or 1.0)) is not None:
                return Scan(error=error)
        scan = Scan(hopeless=self.stated is not None or not self._is_float)
        for part in self._parts():
            if (bad := got.device.census(~self.passes(part, scan))).total:
                scan.first = scan.first if scan.bad else int(_in_whole(part, bad.first))
                scan.bad += bad.total
        scan.hopeless |= scan.unwritten > 0
        return scan

    def _parts(self) -> list[Any]:
        """A step changes little of a large cache, and what has kept the reference's bytes needs no look."""
        got, want = self.got, self.expected.values
        if got.data.size > CHUNK and self.poison is None and got.dtype == want.dtype:
            differs = got.data.reshape(-1) != want.data.reshape(-1)
            if 0 < count(differs) <= CHUNK:
                return [got.xp.flatnonzero(differs)]
        return chunks(got.data.size)

    def passes(self, part: slice, scan: Scan) -> Any:
        """For each element of a flat part, or at some flat places. What else is seen there is added to `scan`."""
        got, expected = self.got, self.expected
        if self._is_float or self.stated:
            passes = self._close(part, scan)
        else:
            passes = got.data.reshape(-1)[part] == expected.values.data.reshape(-1)[part]
        if self.poison is not None and (count(~passes) or self._may_be_poison(part)):
            untouched = self._is_poison(part, self.poison)
            # The poison reads as a NaN or as true, and must not pass for one of the reference's.
            if self._is_float or expected.dtype.kind == "b":
                passes &= ~untouched
            scan.unwritten += count(untouched & ~passes)
        return passes

    def _is_poison(self, part: slice, byte: int) -> Any:
        """Which elements still hold the poison. A wide element is judged by its first eight bytes."""
        width = min(self.got.dtype.itemsize, 8)
        words = self.got.bytes().view(f"u{width}")[:: self.got.dtype.itemsize // width]
        return words[part] == np.frombuffer(bytes([byte]) * width, words.dtype)[0]

    def _may_be_poison(self, part: slice) -> bool:
        got = self.got
        return got.dtype.kind == "b" or (self._is_float and count(got.xp.isnan(got.numbers(part))) > 0)

    def _limit(self, size: Any, part: slice) -> Any:
        relative, absolute = self.expected.limits(self.stated)
        return relative * size + absolute + (0.0 if self.stated else self.expected.moved(part))

    def _close(self, part: slice, scan: Scan) -> Any:
        xp, expected = self.got.xp, self.expected
        have, want = self.got.numbers(part), expected.values.numbers(part)
        size, distance = xp.abs(want), xp.abs(have - want)
        limit = self._limit(size, part)
        passes = distance - limit <= 0  # a NaN or an infinity on either side fails here
        error = distance / (size + (expected.scale or 1.0))
        if count(~passes):
            passes |= (have == want) | (xp.isnan(have) & xp.isnan(want))
            if expected.dtype.kind != "c":  # a value too large for the output's dtype rightly becomes infinite
                passes |= xp.isinf(have) & (have * want > 0) & (size > expected.largest)
            if not scan.hopeless:
                reach = NOISE_MEDIAN * NOISE_TAIL if self._by_noise else 1
                far = count(~(passes | (distance - reach * (limit + expected.most_movement) <= 0)))
                scan.hopeless = far > self._rare
            finite = xp.isfinite(error)
            scan.not_finite += count(~passes & ~finite)
            scan.worst = max(scan.worst, float(xp.where(finite & ~passes, distance / limit, 0.0).max()))
            error = xp.where(finite, error, 0.0)
        scan.error = max(scan.error, float(error.max()))
        return passes

    def sampled(self) -> tuple[Any, Any, Any]:
        """Differences, expected values and limits on the host, without the zeros and NaNs that any code gets right."""
        part = values.sampling(self.got.data.size)
        have, want = (tensor.numbers(part) for tensor in (self.got, self.expected.values))
        columns = have - want, want, self._limit(abs(want), part)
        difference, want, limit = map(self.got.device.to_host, columns)
        kept = np.isfinite(difference) & ((want != 0) | (difference != 0))
        return difference[kept], want[kept], limit[kept]

    def _is_noise(self, scan: Scan) -> bool:
        median, is_rare = self._median_noise(scan), scan.bad <= self._rare and scan.worst <= RARE_REACH
        return median <= NOISE_MEDIAN and (is_rare or scan.worst <= NOISE_TAIL * median)

    def _median_noise(self, scan: Scan) -> float:
        """As a share of the limit. It is infinite where noise excuses nothing."""
        if not self._by_noise or scan.unwritten or scan.not_finite:
            return math.inf
        difference, _, limit = self.sampled()
        return float(np.median(abs(difference) / limit)) if difference.size else 0.0

    def _moves_as_far(self, scan: Scan) -> bool:
        """Some rows of a real gradient are hundreds of times its RMS, so their noise passes the cap on the movement."""
        if scan.bad > self._rare or self._median_noise(scan) > NOISE_MEDIAN:
            return False
        xp, expected = self.got.xp, self.expected
        places = xp.concatenate([_in_whole(part, xp.flatnonzero(~self.passes(part, Scan()))) for part in self._parts()])
        want, (relative, absolute) = expected.values.numbers(places), expected.limits(None)
        left = abs(self.got.numbers(places) - want) - relative * abs(want) - absolute
        for movement in self.case.reruns.movements_at(expected, places):
            left = xp.where(left <= movement, 0.0, left)
            if not count(left > 0):
                return True
        return False

    def _bias(self) -> float | None:
        """By which share the output is larger than it should be over all, if rounding does not explain that."""
        expected = self.expected
        difference, want, _ = self.sampled()
        normal = abs(want) >= float(dtypes.finfo(expected.dtype).smallest_normal)
        shares, weights = difference[normal] / want[normal], np.minimum(abs(want[normal]), expected.scale)
        if shares.size < MIN_ELEMENTS:
            return None
        bias = float(np.average(shares, weights=weights))
        doubt = float(np.linalg.norm(weights * (shares - bias)) / weights.sum())
        most = MAX_BIAS_STEPS[min(expected.dtype.itemsize, 2)] * expected.step
        return bias if abs(bias) - SURE * doubt > most else None

    def _is_flat(self) -> bool:
        expected = self.expected
        difference, want, _ = self.sampled()
        if want.size < MIN_ELEMENTS or want.std() <= expected.step * expected.scale / 2:
            return False
        around = want - want.mean()
        slope = 1 + float(np.dot(difference, around) / np.dot(around, around))
        doubt = float((difference - (slope - 1) * around).std() / want.std() / math.sqrt(want.size))
        if slope + SURE * doubt >= FOLLOWED:
            return False
        self.case.reruns.measure_noise()
        return bool(want.std() > ABOVE_NOISE * (expected.noise or 0.0))
