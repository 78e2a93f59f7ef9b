"""What to say of a wrong output: where its errors lie, and what they look like."""

import math
from typing import Any

import numpy as np

from kernelrank.checking import values
from kernelrank.checking.limits import chunks
from kernelrank.checking.tolerance import GROSS_ERROR, Comparison, Scan
from kernelrank.formats.builds import Allowance
from kernelrank.support import dtypes
from kernelrank.support.errors import VariantError

# Rounding leaves the median error below half a rounding to bfloat16, or below a few steps of a narrow type.
ROUNDING_MEDIAN, ROUNDING_STEPS = 2**-9, 3
# Rounding leaves no element this many times as wrong as the median one, nor nearly all wrong in one direction.
ROUNDING_TAIL, ONE_SIDED, MIN_SIDED_ELEMENTS = 200, 0.98, 16
# Nor does it leave one row this many times as wrong as the median row, if rows are long enough to tell.
UNEVEN, MIN_ROW = 6, 16
# Intermediate values in bfloat16 cost this much at worst. A wider tolerance would pass a dropped term.
MOST_ERROR = 0.02
# A quantiser rounds the other way in at most this share of its elements, and shaken inputs show most of those.
FEW, SHOWN, SHAKES = 0.05, 0.9, 10
# The wrong elements lie together if chance would do that so seldom. More than so many are not looked at.
CHANCE, MAX_LOCATED = 1e-3, 1 << 22


class WrongError(VariantError):
    """With a tolerance that may be fair. It is tried before it is advised."""

    def __init__(self, facts: str, guess: str, allowance: Allowance | None) -> None:
        self.facts, self.guess, self.allowance = facts, guess and f" {guess}", allowance
        super().__init__("wrong", self.facts + self.guess)


def require(comparison: Comparison, rule: str) -> float:
    """The largest error. Raises `wrong`, saying where, what it looks like, and that the tolerance was `rule`."""
    scan = comparison.scan()
    with np.errstate(all="ignore"):
        if scan.bad:
            wrong = _located(comparison, scan)
            pattern = _pattern(comparison, wrong)
            verdict, allowance = _looks(comparison, scan, wrong, bool(pattern))
            raise WrongError(f"{_first(comparison, scan, rule)} {pattern}".strip(), verdict, allowance)
        if flaw := comparison.flaw(scan):
            raise VariantError(
                "wrong", f"{comparison.expected.name}: {flaw} (tolerance: {rule}). This looks like a bug."
            )
    return scan.error


def _first(comparison: Comparison, scan: Scan, rule: str) -> str:
    got, expected, at = comparison.got, comparison.expected, slice(scan.first, scan.first + 1)
    if dtypes.is_float(expected.dtype):
        have, want = (f"{values.on_host(tensor, at)[0].item():.8g}" for tensor in (got, expected.values))
    else:
        have, want = (str(tensor.data.reshape(-1)[at][0].item()) for tensor in (got, expected.values))
    if got.dtype.kind == "b" and int(got.bytes()[scan.first]) == comparison.poison:
        have = "nothing"
    unwritten = f" ({scan.unwritten:,} never written)" if scan.unwritten else ""
    seen = f"largest relative error {scan.error:.2g}; " if scan.error else ""
    return (
        f"{expected.name}: {scan.bad:,} of {got.data.size:,} elements are wrong{unwritten}. The first is at "
        f"{expected.at(scan.first).removeprefix(expected.name)}: got {have}, expected {want} ({seen}tolerance: {rule})."
    )


def _located(comparison: Comparison, scan: Scan) -> Any:
    """The flat places of the wrong elements, or of none if they are too many to have a pattern."""
    size, to_host = comparison.got.data.size, comparison.got.device.to_host
    parts = chunks(size) if scan.bad <= min(size / 2, MAX_LOCATED) else []
    found = [part.start + np.flatnonzero(~to_host(comparison.passes(part, Scan()))) for part in parts]
    return np.concatenate([np.zeros(0, int), *found])


def _pattern(comparison: Comparison, wrong: Any) -> str:
    shape, words, ranges = comparison.expected.shape, [], []
    for axis, indices in enumerate(np.unravel_index(wrong, shape) if wrong.size and shape else ()):
        low, end, length = int(indices.min()), int(indices.max()) + 1, shape[axis]
        at_an_end = low == 0 or end == length
        if end - low > length / 2 or ((end - low) / length) ** (wrong.size - (not at_an_end)) > CHANCE:
            ranges.append(":")
            continue
        unit = "element" if len(shape) == 1 else {1: "column", 2: "row"}.get(len(shape) - axis, "slice")
        of = f" along axis {axis}" if unit == "slice" else ""
        if at_an_end:
            some = f"{end - low:,} {unit}s" if end - low > 1 else unit
            words.append(f"the {'last' if low else 'first'} {some}{of}")
        else:
            words.append((f"{unit}s {low} to {end - 1}" if end - low > 1 else f"{unit} {low}") + of)
        ranges.append(f"{low}:{end}" if end - low > 1 else str(low))
    return f"All lie in {' and '.join(words)}: {comparison.expected.name}[{', '.join(ranges)}]." if words else ""


def _looks(comparison: Comparison, scan: Scan, wrong: Any, has_pattern: bool) -> tuple[str, Allowance | None]:
    expected = comparison.expected
    if scan.unwritten or scan.not_finite:
        return "This looks like a bug, and no tolerance would pass it.", None
    if step := _quantiser_step(comparison, wrong):
        text = "They are one step off, at a boundary where a quantiser may round either way."
        return text, Allowance(0.0, step, expected.name)
    if not dtypes.is_float(expected.dtype):
        return "" if has_pattern else comparison.case.several_answers, None
    if reason := "the wrong elements lie together" if has_pattern else _unlike_rounding(comparison, scan):
        return f"This looks like a bug, since {reason}.", None
    if scan.error > MOST_ERROR:
        return (
            "Sums that are kept in 16 bits err so, and so does a dropped term. No tolerance tells the two apart.",
            None,
        )
    return "", Allowance(MOST_ERROR, seen=scan.error)


def _unlike_rounding(comparison: Comparison, scan: Scan) -> str:
    expected = comparison.expected
    difference, want, _ = comparison.sampled()
    median = float(np.median(abs(difference) / (abs(want) + (expected.scale or 1.0)))) if want.size else 0.0
    signs = np.sign((difference * np.conj(want)).real)
    usual = ROUNDING_STEPS * expected.step if expected.dtype.itemsize <= 2 else ROUNDING_MEDIAN
    if scan.error > GROSS_ERROR or not median <= usual:
        return "the errors are too large for rounding"
    if scan.error > ROUNDING_TAIL * max(median, expected.step / 8):
        return "most elements are far more exact than these"
    if signs.size >= MIN_SIDED_ELEMENTS and abs(signs.mean()) >= ONE_SIDED:
        return "every error has the same direction"
    return "some rows are far more wrong than the others" if _is_uneven(comparison) else ""


def _is_uneven(comparison: Comparison) -> bool:
    expected = comparison.expected
    if len(expected.shape) < 2 or not MIN_ROW <= (row := expected.shape[-1]) <= values.HOST_ELEMENTS:
        return False
    part = slice(values.HOST_ELEMENTS // row * row)
    have, want = (values.on_host(each, part).reshape(-1, row) for each in (comparison.got, expected.values))
    errors = np.nan_to_num(abs(have - want).mean(1) / (abs(want).mean(1) + expected.scale))
    return bool(errors.any() and errors.max() > UNEVEN * np.median(errors[errors > 0]))


def _quantiser_step(comparison: Comparison, wrong: Any) -> float | None:
    """The absolute tolerance of one step, if the reference gives the variant's values on slightly other inputs."""
    got, expected = comparison.got, comparison.expected
    if not 0 < wrong.size <= max(FEW * got.data.size, 1) or expected.dtype.kind in "bc":
        return None

    def picked(tensor: Any) -> Any:
        return tensor.device.to_host(tensor.data.reshape(-1)[tensor.xp.asarray(wrong)]).view(tensor.dtype).astype(float)

    have, want = picked(got), picked(expected.values)
    distance, is_float = abs(have - want), dtypes.is_float(expected.dtype)
    if distance.max() > (expected.scale if is_float else 1):
        return None
    shown, largest = np.zeros(wrong.size, bool), 0.0
    for seed in range(SHAKES):
        moved = comparison.case.reruns.shaken(0.0, seed).get(expected.name)
        if moved is None or moved.data.size != got.data.size:
            return None
        # The other elements hardly move, or this is noise that happens to reach so far.
        part = values.sampling(got.data.size)
        movement = abs(values.on_host(moved, part) - values.on_host(expected.values, part))
        if np.nanmedian(movement) > distance.min() / 8:
            return None
        shown |= abs(picked(moved) - have) <= distance / 4
        largest = max(largest, float(np.nanmax(movement)))
    if shown.mean() < SHOWN:
        return None
    return rounded_up(2 * max(largest, distance.max())) if is_float else 1.0


def rounded_up(number: float) -> float:
    unit = 10.0 ** math.floor(math.log10(number))
    return float(f"{math.ceil(number / unit) * unit:.1g}")
