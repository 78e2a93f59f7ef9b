"""Harder inputs, derived from a problem's own. Each twist changes one input, so that a failure names its cause."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelrank.checking import values
from kernelrank.checking.callers import VARIED
from kernelrank.checking.problem import Case
from kernelrank.checking.tensors import Tensor
from kernelrank.config.variant import PARAMETERS
from kernelrank.support import dtypes, nesting

# Past 88, exp overflows in float32, and past 256 a square does in float16. At a thousandth, an epsilon matters.
UP, DOWN = 100, 1000
# The mean, in multiples of the spread, at which a variance in one pass is off by a percent.
SHIFT, DOUBLE_SHIFT = 300, 10_000_000
# A term stands out of a long sum if it is this many steps of the sum, for a narrow type and for a wide one.
SPIKE_STEPS, WIDE_SPIKE_STEPS, MAX_SPIKE = 128, 2**17, 10**5
ZERO_STRIDE = 7
# What takes the place of 0 and 1. It is positive and below 1, so that it also serves as a rate or a variance.
LOW, HIGH, FOR_ZERO, FOR_ONE = 0.25, 0.75, 0.375, 0.625
# Fewer elements could have a structure by chance.
MIN_STRUCTURED = 16

Arrays = dict[str, Tensor]


@dataclass(frozen=True)
class Twist:
    input: str  # as `fixed` names it
    words: str
    make: Callable[[], Mapping[str, Any]]  # the inputs and scalars that it changes
    spreads: dict[str, float] = field(default_factory=dict)  # of those arrays, around their new mean
    was_neutral: bool = False
    is_spike: bool = False
    of_strides: bool = False


@dataclass(frozen=True)
class _Traits:
    low: float
    high: float
    mean: float
    size: float  # the root mean square
    is_whole: bool

    @classmethod
    def of(cls, tensor: Tensor) -> "_Traits | None":
        """None for what has nothing to vary: no finite element, or one value beside infinities, as in a mask."""
        sample = values.on_host(tensor, values.sampling(tensor.data.size))
        finite = sample[np.isfinite(sample)]
        if not finite.size or (finite.size < sample.size and finite.min() == finite.max()):
            return None
        size = math.sqrt(np.mean(np.square(finite)))
        return cls(finite.min(), finite.max(), finite.mean(), size, bool(np.all(finite == np.rint(finite))))

    @property
    def is_neutral(self) -> bool:
        return self.low == self.high and self.low in (0, 1)


def twists(case: Case, other: Case) -> list[Twist]:
    """`other` is a second draw. What is the same in both, while the rest is not, is a table and is left alone."""
    groups: dict[str, Arrays] = {}
    for name, tensor in case.inputs.items():
        if tensor.data.size and name not in case.upstream:
            groups.setdefault(nesting.root(name), {})[name] = tensor
    same = {name for name, each in case.inputs.items() if name in other.inputs and each.same_bytes(other.inputs[name])}
    tables = same if case.inputs.keys() - same - set(case.upstream) else set()
    with np.errstate(all="ignore"):
        found = [twist for name, group in groups.items() for twist in _of_arrays(name, group, tables)]
    for name, value in case.scalars.items():
        if isinstance(value, float | np.floating) and value in (0, 1):
            new = type(value)(FOR_ONE if value else FOR_ZERO)
            words = f"{name} = {new:g} in place of {value:g}"
            found.append(Twist(name, words, functools.partial(dict, {name: new}), was_neutral=True))
    if neutral := case.neutral_parameters():
        words = f"other values than ones and zeros for {', '.join(list(neutral)[:3])}" + " and more" * (
            len(neutral) > 3
        )
        found.append(Twist(PARAMETERS, words, lambda: {VARIED: sorted(set(neutral.values()))}, was_neutral=True))
    for name in (name for name in case.upstream if case.inputs[name].data.size > 1):
        strided: Callable[[], Arrays] = functools.partial(dict, {name: _strided(case.inputs[name])})
        found.append(Twist(nesting.root(name), f"{name} not contiguous", strided, of_strides=True))
    return found


def _of_arrays(name: str, group: Arrays, tables: set[str]) -> Iterator[Twist]:
    def twist(words: str, keys: list[str], change: Callable[[str], Tensor], factor: float = 1, **more: bool) -> Twist:
        spreads = {key: factor * traits[key].size for key in keys if key in traits}
        return Twist(name, f"{name} {words}", lambda: {key: change(key) for key in keys}, spreads, **more)

    def mapping(function: Callable[[Any, _Traits], Any]) -> Callable[[str], Tensor]:
        return lambda key: values.mapped(group[key], lambda _, numbers: function(numbers, traits[key]))

    floats = {key: each for key, each in group.items() if dtypes.is_float(each.dtype) and each.dtype.kind != "c"}
    traits = {key: found for key, each in floats.items() if (found := _Traits.of(each))}
    if neutral := [key for key, each in traits.items() if each.is_neutral and not _overlaps(group[key])]:
        was = "ones" if traits[neutral[0]].low else "zeros"
        yield twist(f"with other values than {was}", neutral, lambda key: _varied(group[key]), was_neutral=True)
    # Whole numbers are keys, counts or a mask, whatever their dtype.
    drawn = [key for key, each in traits.items() if not (each.is_whole or key in tables or _sums_to_one(group[key]))]
    if drawn:
        yield twist(f"times {UP}", drawn, mapping(lambda x, _: x * UP), UP)
        yield twist(f"divided by {DOWN}", drawn, mapping(lambda x, _: x / DOWN), 1 / DOWN)
    if free := [key for key in drawn if group[key].data.size > 1 and not _has_structure(group[key])]:
        shift = _round((DOUBLE_SHIFT if group[free[0]].dtype.itemsize > 4 else SHIFT) * traits[free[0]].size)
        yield twist(f"plus {shift:g}", free, mapping(lambda x, _: x + shift))
        yield twist("far below zero", free, mapping(lambda x, own: -UP * (abs(x) + 2 * own.size)), UP)
        if signed := [key for key in free if traits[key].low * traits[key].high >= 0]:
            yield twist("with both signs", signed, mapping(lambda x, own: 4 * (x - own.mean)))
        yield twist("with zeros and constant rows", free, lambda key: _flattened(group[key], traits[key].size))
        for words, place in (("first", slice(1)), ("last", slice(-1, None))):
            spike = functools.partial(_with_spike, group, traits, place)
            yield twist(f"with a large value at its {words} place", free, spike, is_spike=True)
    masks = [key for key, each in group.items() if each.dtype.kind == "b" and not _has_structure(each)]
    for truth in (False, True) if masks else ():
        words = f"with a row all {str(truth).lower()}"
        yield twist(words, masks, functools.partial(_with_row, group, truth))


def _round(number: float) -> float:
    return float(f"{number:.1g}")


def _varied(tensor: Tensor) -> Tensor:
    return values.mapped(tensor, lambda xp, x: LOW + (HIGH - LOW) * xp.random.default_rng(0).random(x.size))


def _row(tensor: Tensor) -> int:
    return int(tensor.data.shape[-1]) if tensor.data.ndim else 1


def _with_row(group: Arrays, truth: bool, key: str) -> Tensor:
    return values.patched(group[key], (slice(_row(group[key])), truth))


def _flattened(tensor: Tensor, constant: float) -> Tensor:
    """Along the first axis that is long enough, the first entry is zero and the second constant."""
    size, lengths = tensor.data.size, [length for length in tensor.data.shape if length > 2]
    entry = size // lengths[0] if len(lengths) > 1 else size // 3
    zeros = slice(2 * entry, None, ZERO_STRIDE)
    return values.patched(tensor, (zeros, 0), (slice(entry), 0), (slice(entry, 2 * entry), _round(constant)))


def _with_spike(group: Arrays, traits: Mapping[str, _Traits], place: slice, key: str) -> Tensor:
    tensor = group[key]
    steps = SPIKE_STEPS if tensor.dtype.itemsize <= 2 else WIDE_SPIKE_STEPS
    factor = min(max(tensor.data.size * steps * values.step_of(tensor.dtype), UP), MAX_SPIKE)
    most = float(dtypes.finfo(tensor.dtype).max) / 16  # or the outputs would overflow
    return values.patched(tensor, (place, _round(min(factor * traits[key].size, most))))


def _strided(tensor: Tensor) -> Tensor:
    """Transposed in memory, or else with a gap after each element."""
    shape = tensor.data.shape
    gap = 1 if sum(length > 1 for length in shape) > 1 else 2
    strides = tuple(gap * tensor.dtype.itemsize * math.prod(shape[:axis]) for axis in range(len(shape)))
    return Tensor(tensor.data, tensor.dtype, strides)


def _overlaps(tensor: Tensor) -> bool:
    return bool(tensor.layout) and dtypes.extent(tensor.data.shape, tensor.layout, tensor.dtype.itemsize)[1] < (
        tensor.data.nbytes
    )


def _first_rows(tensor: Tensor) -> Any:
    row = _row(tensor)
    return values.on_host(tensor, slice(max(values.SAMPLED // row, 1) * row)).reshape(-1, row)


def _sums_to_one(tensor: Tensor) -> bool:
    rows, slack = _first_rows(tensor), max(2 * values.step_of(tensor.dtype), 1e-5)
    return bool(rows.shape[1] > 1 and rows.min() >= 0 and np.all(abs(rows.sum(1) - 1) <= slack))


def _has_structure(tensor: Tensor) -> bool:
    """Whether it is a broadcast, sorted, symmetric or triangular, which a variant may rely on."""
    if _overlaps(tensor):
        return True
    rows = _first_rows(tensor)
    if rows.size < MIN_STRUCTURED or rows.shape[1] == 1 or rows.min() == rows.max():
        return False
    steps = np.diff(rows)
    if tensor.dtype.kind != "b" and (np.all(steps >= 0) or np.all(steps <= 0)):
        return True
    if tensor.data.ndim < 2 or tensor.data.shape[-2] != rows.shape[1]:
        return False
    side = min(rows.shape)
    corner, below = rows[:side, :side], np.tri(side, k=-1, dtype=bool)
    is_symmetric = np.allclose(corner, corner.T, rtol=1e-4, atol=0)
    return bool(side > 2 and (is_symmetric or not np.ptp(corner[below]) or not np.ptp(corner.T[below])))
