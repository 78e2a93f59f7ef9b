"""Holding an output against its reference, element by element.

By default an element may be off by the sum of three terms:

- a share of its own value;
- a floor of a few float32 roundings, for formulas such as 1 + erf(x) that cancel against a constant;
- how far the reference itself moves when its inputs are nudged. A sum of large terms that cancel moves a lot, so
  any order of summation passes; a small value that is computed without cancellation hardly moves, so zero fails.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelrank.config.variant import Tolerance
from kernelrank.measure.checking.tensors import Tensor
from kernelrank.support import dtypes
from kernelrank.support.dtypes import DType
from kernelrank.support.errors import VariantError

# By bits of precision: (share of the value, relative size of a nudge). float32's lie between what a reordered sum
# of a million terms loses (about 2e-5) and one rounding to float16 (5e-4); float64's keep the same distance.
SHARE_AND_NUDGE = {23: (1e-4, 2e-5), 52: (1e-11, 2e-12)}
# Narrow types are rounded once from a wider accumulator, which costs half a step.
NARROW_STEPS = 2
# Four float32 steps at 1.0 are 4.8e-7, so zero still fails where 1e-6 is right.
FLOOR_STEPS = 4
# A reference with a jump (a floor, a comparison) can move by any amount, and that must not excuse everything.
MAX_NUDGES, MAX_SCALE_SHARE = 50, 0.1
# Bounds the float64 temporaries.
CHUNK = 1 << 24


@dataclass
class Expected:
    """One output's reference."""

    name: str
    values: Tensor
    dtype: DType  # of the output; the reference may be wider
    shape: tuple[int, ...]
    movement: Any = 0.0  # the most that each element has moved under a nudge so far

    @functools.cached_property
    def scale(self) -> float:
        """The root mean square of the finite values."""
        xp, total, count = self.values.xp, 0.0, 0
        for part in chunks(self.values.data.size):
            size = xp.abs(self.values.numbers(part))
            finite = xp.isfinite(size)
            total = math.hypot(total, _norm(xp, xp.where(finite, size, 0.0)))
            count += int(xp.count_nonzero(finite))
        return total / math.sqrt(max(count, 1))

    @functools.cached_property
    def share_and_nudge(self) -> tuple[float, float]:
        info = dtypes.finfo(self.dtype)
        return SHARE_AND_NUDGE.get(info.nmant, (NARROW_STEPS * float(info.eps), float(info.eps)))

    @property
    def most_movement(self) -> float:
        return min(MAX_NUDGES * self.share_and_nudge[1], MAX_SCALE_SHARE) * self.scale

    def limits(self, stated: Tolerance | None) -> tuple[float, float]:
        """The relative and the absolute term, without the movement."""
        if stated and stated.rtol is not None:
            return stated.rtol, stated.rtol * self.scale if stated.atol is None else stated.atol
        info = dtypes.finfo(self.dtype)
        step = min(float(info.eps), float(np.finfo(np.float32).eps))
        return self.share_and_nudge[0], FLOOR_STEPS * step * min(self.scale, 1.0) + float(info.smallest_subnormal)


@dataclass
class Scan:
    bad: int = 0
    unwritten: int = 0
    first: int = 0
    error: float = 0.0
    hopeless: bool = False  # no movement could excuse what was seen


def chunks(size: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, size, CHUNK)]


def describe(dtype: DType, stated: Tolerance | None) -> str:
    if not dtypes.is_float(dtype):
        return "exact"
    if stated is None:
        return f"default for {dtype.name}"
    return f"rtol {stated.rtol:g}, atol " + (f"{stated.rtol:g} × RMS" if stated.atol is None else f"{stated.atol:g}")


def compare(
    got: Tensor, expected: Expected, stated: Tolerance | None, poison: int | None, nudge: Callable[[float], bool]
) -> float:
    """The largest error, relative to each value plus the output's scale. Raises `wrong`, saying where.

    `poison` is the byte that the output started with. `nudge` widens `expected.movement`, and says whether it could.
    """
    got = got.to(expected.values.on_gpu)
    if got.dtype == expected.values.dtype and got.same_bytes(expected.values):
        return 0.0
    with np.errstate(all="ignore"):
        scan = _scan(got, expected, stated, poison)
        while scan.bad and not scan.hopeless and nudge(expected.share_and_nudge[1]):
            scan = _scan(got, expected, stated, poison)
    if scan.bad:
        raise VariantError("wrong", _message(got, expected, stated, scan))
    return scan.error


def _scan(got: Tensor, expected: Expected, stated: Tolerance | None, poison: int | None) -> Scan:
    xp, scan = got.xp, Scan(hopeless=stated is not None or not dtypes.is_float(expected.dtype))
    for part in chunks(got.data.size):
        if dtypes.is_float(expected.dtype):
            passes = _close(got, expected, stated, part, scan)
        else:
            passes = got.data.reshape(-1)[part] == expected.values.data.reshape(-1)[part]
        untouched = None
        if poison is not None and (not bool(passes.all()) or _has_nan(got, part)):
            elements = got.bytes().reshape(-1, got.dtype.itemsize)[part]
            untouched = (elements == poison).all(axis=1)
            if dtypes.is_float(expected.dtype):  # the poison is a NaN, and must not pass for one of the reference's
                passes &= ~untouched
        if bad := passes.size - int(xp.count_nonzero(passes)):
            scan.first = scan.first if scan.bad else part.start + int(xp.argmin(passes))
            scan.bad += bad
            scan.unwritten += 0 if untouched is None else int(xp.count_nonzero(untouched & ~passes))
    scan.hopeless |= scan.unwritten > 0
    return scan


def _has_nan(got: Tensor, part: slice) -> bool:
    return dtypes.is_float(got.dtype) and bool(got.xp.isnan(got.numbers(part)).any())


def _close(got: Tensor, expected: Expected, stated: Tolerance | None, part: slice, scan: Scan) -> Any:
    xp = got.xp
    have, want = got.numbers(part), expected.values.numbers(part)
    relative, absolute = expected.limits(stated)
    size, distance = xp.abs(want), xp.abs(have - want)
    excess = distance - relative * size - absolute
    movement = 0.0 if stated else expected.movement if np.isscalar(expected.movement) else expected.movement[part]
    passes = excess <= movement  # a NaN or an infinity on either side fails here
    error = distance / (size + (expected.scale or 1.0))
    if not bool(passes.all()):
        passes |= (have == want) | (xp.isnan(have) & xp.isnan(want))
        if expected.dtype.kind != "c":  # a value too large for the output's dtype rightly becomes infinite
            passes |= xp.isinf(have) & (have * want > 0) & (size > float(dtypes.finfo(expected.dtype).max))
        scan.hopeless |= not bool((passes | (excess <= expected.most_movement)).all())
        error = xp.where(xp.isfinite(error), error, 0.0)
    scan.error = max(scan.error, float(error.max()))
    return passes


def _norm(xp: Any, sizes: Any) -> float:
    largest = float(sizes.max())
    return largest * math.sqrt(float(xp.square(sizes / largest).sum())) if largest else 0.0


def _message(got: Tensor, expected: Expected, stated: Tolerance | None, scan: Scan) -> str:
    index = ", ".join(str(int(axis)) for axis in np.unravel_index(scan.first, expected.shape))
    at = slice(scan.first, scan.first + 1)
    if dtypes.is_float(expected.dtype):
        have, want = (f"{tensor.numbers(at)[0].item():.8g}" for tensor in (got, expected.values))
    else:
        have, want = (str(tensor.data.reshape(-1)[at][0].item()) for tensor in (got, expected.values))
    unwritten = f" ({scan.unwritten:,} never written)" if scan.unwritten else ""
    seen = f"largest relative error {scan.error:.2g}; " if scan.error else ""
    return (
        f"{expected.name}: {scan.bad:,} of {got.data.size:,} elements are wrong{unwritten}. "
        f"The first is at [{index}]: got {have}, expected {want} ({seen}tolerance: {describe(expected.dtype, stated)})."
    )
