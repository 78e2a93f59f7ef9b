"""How far an element may be off.

By default that is the sum of three terms:

- a share of its own value;
- a floor of a few roundings, for formulas such as 1 + erf(x) that cancel against a constant;
- how far the reference itself moves when its inputs are nudged. A sum of large terms that cancel moves a lot, so
  any order of summation passes; a small value that is computed without cancellation hardly moves, so zero fails.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelrank.checking.tensors import Tensor, count
from kernelrank.config.variant import Tolerance
from kernelrank.support import dtypes
from kernelrank.support.dtypes import DType

# By bits of precision: (share of the value, relative size of a nudge). float32's lie between what a reordered sum
# of a million terms loses (about 2e-5) and one rounding to float16 (5e-4); float64's keep the same distance.
SHARE_AND_NUDGE = {23: (1e-4, 2e-5), 52: (1e-11, 2e-12)}
# Narrow types are rounded once from a wider accumulator, which costs half a step.
NARROW_STEPS = 2
# Four float32 steps at 1.0 are 4.8e-7, so zero still fails where 1e-6 is right.
FLOOR_STEPS = 4
# A reference with a jump (a floor, a comparison) can move by any amount, and that must not excuse everything.
MAX_NUDGES, MAX_SCALE_SHARE = 50, 0.1
# What no reordering or cheaper formula loses, as a share for a wide type, and in steps for a narrow one.
GROSS_SHARES, GROSS_STEPS = {23: 1e-3, 52: 1e-8}, 8
# A reference that moves by this share of itself under one rounding of its inputs is noise around zero. Other noise may
# be so many times as large.
NOISE_SHARE, NOISE_REACH = 0.25, 16
# Bounds the float64 temporaries.
CHUNK = 1 << 24
# It is as coarse as float16.
TF32 = "TF32"


@dataclass
class Expected:
    """One output's reference."""

    name: str
    values: Tensor
    dtype: DType  # of the output; the reference may be wider
    shape: tuple[int, ...]
    movement: Tensor | float = 0.0  # the most that each element has moved under a nudge so far
    computed_in: str | None = None  # a narrower type that the reference rounds to on the way
    noise: float | None = None  # how far one rounding of the inputs moves a typical element, once that is measured
    is_noise: bool = False
    exceeds_one: bool | None = None  # in some element, once that is looked for

    def at(self, place: int) -> str:
        return f"{self.name}[{', '.join(str(int(axis)) for axis in np.unravel_index(place, self.shape))}]"

    def moved(self, part: slice = slice(None)) -> Any:
        return self.movement.numbers(part) if isinstance(self.movement, Tensor) else self.movement

    def note_noise(self, noise: float, input_size: float) -> None:
        """A reference with a jump moves as much, but by far more than a rounding of anything that it was given."""
        self.noise = noise
        self.is_noise = 0 < noise <= math.sqrt(self.step) * input_size and noise >= NOISE_SHARE * self.scale

    def look_for_large_values(self) -> bool:
        """Whether that raises the floor. Real activations are mostly small, and yet cancel against a 1."""
        if self.exceeds_one is not None or self.is_16_bit or self.scale >= 1:
            return False
        sizes = (abs(self.values.numbers(part)) for part in chunks(self.values.data.size))
        self.exceeds_one = any(count((size > 1) & (size < math.inf)) for size in sizes)
        return self.exceeds_one

    @functools.cached_property
    def largest(self) -> float:
        return float(dtypes.finfo(self.dtype).max) if dtypes.is_float(self.dtype) else math.inf

    @functools.cached_property
    def not_finite(self) -> int:
        """How many elements are not finite, or would not be in the output's dtype."""
        quick = dtypes.is_float(self.dtype) and self.values.device.root_mean_square(self.values.data, self.values.dtype)
        if not dtypes.is_float(self.dtype) or (quick and quick * math.sqrt(self.values.data.size) <= self.largest):
            return 0
        parts = chunks(self.values.data.size)
        return sum(count(~(abs(self.values.numbers(part)) <= self.largest)) for part in parts)

    @functools.cached_property
    def spread(self) -> float:
        """The standard deviation of some finite elements."""
        flat = self.values.data.reshape(-1)
        some = Tensor(self.values.device.to_host(flat[:: flat.size // 4093 | 1]), self.values.dtype).numbers()
        return float(some[finite].std()) if (finite := np.isfinite(some)).any() else 0.0

    @functools.cached_property
    def scale(self) -> float:
        """The root mean square of the finite values."""
        if quick := self.values.device.root_mean_square(self.values.data, self.values.dtype):
            return quick
        xp, total, counted = self.values.xp, 0.0, 0
        for part in chunks(self.values.data.size):
            size = xp.abs(self.values.numbers(part))
            finite = xp.isfinite(size)
            total = math.hypot(total, _norm(xp, xp.where(finite, size, 0.0)))
            counted += count(finite)
        return total / math.sqrt(max(counted, 1))

    @property
    def _precision(self) -> Any:
        if not dtypes.is_float(self.dtype):  # it is rounded from some float
            return np.finfo(np.float32)
        return dtypes.finfo(dtypes.resolve("float16" if self.computed_in == TF32 else self.computed_in or self.dtype))

    @property
    def is_narrow(self) -> bool:
        return self._precision.nmant not in SHARE_AND_NUDGE

    @property
    def gross_share(self) -> float:
        return GROSS_SHARES.get(self._precision.nmant, GROSS_STEPS * self.step)

    @functools.cached_property
    def share_and_nudge(self) -> tuple[float, float]:
        info = self._precision
        return SHARE_AND_NUDGE.get(info.nmant, (NARROW_STEPS * float(info.eps), float(info.eps)))

    @property
    def step(self) -> float:
        return float(self._precision.eps)

    @property
    def is_16_bit(self) -> bool:
        """Code for these types rounds its intermediate values as coarsely as its result."""
        return self.dtype.itemsize == 2 or bool(self.computed_in)

    @property
    def most_movement(self) -> float:
        share = MAX_NUDGES * self.share_and_nudge[1]
        return (share if self.is_16_bit else min(share, MAX_SCALE_SHARE)) * self.scale

    def limits(self, stated: Tolerance | None) -> tuple[float, float]:
        """The relative and the absolute term, without the movement."""
        noise = NOISE_REACH * (self.noise or 0.0) * self.is_noise
        if stated and stated.rtol is not None:
            return stated.rtol, stated.rtol * self.scale + noise if stated.atol is None else stated.atol
        info = dtypes.finfo(self.dtype)
        floor = self.step if self.is_16_bit else FLOOR_STEPS * min(self.step, float(np.finfo(np.float32).eps))
        floor *= 1.0 if self.exceeds_one else min(self.scale, 1.0)
        return self.share_and_nudge[0], floor + float(info.smallest_subnormal) + noise


def chunks(size: int, length: int = CHUNK) -> list[slice]:
    return [slice(start, start + length) for start in range(0, size, length)]


def _norm(xp: Any, sizes: Any) -> float:
    largest = float(sizes.max())
    return largest * math.sqrt(float(xp.square(sizes / largest).sum())) if largest else 0.0
