"""A case with a twist, and what counts as a failure on it.

The tolerance is wide, since the mistakes that it looks for are gross. The inputs are then shaken, and elements that the
reference itself does not hold steady are excused.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from kernelrank.checking import values
from kernelrank.checking.limits import Expected, chunks
from kernelrank.checking.problem import Case
from kernelrank.checking.tensors import Tensor, count
from kernelrank.checking.tolerance import GROSS_ERROR, Comparison
from kernelrank.checking.twists import Twist
from kernelrank.config.variant import Tolerance
from kernelrank.support import dtypes
from kernelrank.support.errors import ProblemError

# An error must be this many times the variant's own on the problem's inputs, and so many times an element's movement.
MARGIN = 4
# A formula may cancel against a constant, so the usual floor stays when the outputs shrink, and so many times over.
FLOORS = 8
SHAKES = 6
# A twist that compounds so, as through the layers of a network, leaves no room in float32 for a square.
MOST_GROWTH = 1e10
# If some elements are unsteady, a few more may have kept still by chance. The wrong ones must outnumber them so.
OUTNUMBER = 4
# A variant may round as coarsely as bfloat16, and shaking misses this share of the elements which that unsettles.
COARSEST, TAIL = 2**-7, 0.05
# With more, such as the layers of a cache, running the reference again for each would take minutes.
FEW_OUTPUTS = 4

Arrays = Mapping[str, Tensor]


class HarderCase:
    def __init__(self, twist: Twist, usual: Case, case: Case) -> None:
        self.twist, self.usual, self.case = twist, usual, case
        self._kept: dict[float, list[Arrays]] = {}  # shaken outputs, while one objection is looked for
        self._coarsest = max(
            (values.step_of(each.dtype) for each in case.inputs.values() if dtypes.is_float(each.dtype)), default=0.0
        )

    @classmethod
    def of(cls, twist: Twist, usual: Case) -> "HarderCase | None":
        """None if the reference refuses such inputs, blows up on them, or takes no notice of them."""
        try:
            with np.errstate(all="ignore"):
                case = usual.changed(twist.make())
        except ProblemError:
            return None
        if case.expected.keys() != usual.expected.keys():
            return None
        pairs = [(each, usual.expected[name]) for name, each in case.expected.items()]
        if any(new.not_finite > old.not_finite or new.scale > MOST_GROWTH * old.scale > 0 for new, old in pairs):
            return None
        is_ignored = (twist.was_neutral or twist.is_spike) and all(
            new.values.same_bytes(old.values) for new, old in pairs
        )
        return None if is_ignored else cls(twist, usual, case)

    def objection(self, got: Arrays, error: float = 0.0, stated: Mapping[str, Tolerance | None] = {}) -> str | None:
        """`error` is the variant's largest on the problem's own inputs."""
        with np.errstate(all="ignore"), contextlib.ExitStack() as stack:
            stack.callback(self._kept.clear)
            for name, expected in self.case.expected.items():
                tensor = got[name].to(self.case.device)
                if found := self._against(tensor, expected, error, stated.get(name)):
                    text, is_finite = found
                    if not self.case.has_check or self._check_agrees(got, is_finite):
                        return text
        return None

    def _against(
        self, got: Tensor, expected: Expected, error: float, stated: Tolerance | None
    ) -> tuple[str, bool] | None:
        share, floor = self._limits(expected, error)
        if got.dtype == expected.values.dtype and got.same_bytes(expected.values):
            return None
        pair = got.data, expected.values.data, (got.dtype, expected.values.dtype)
        if got.device.largest_error(*pair, (share, floor, 0.0), 1.0) is not None:
            return None
        for part in chunks(got.data.size, values.HOST_ELEMENTS):
            have, want = values.on_host(got, part), values.on_host(expected.values, part)
            distance, limit = abs(have - want), share * abs(want) + floor
            if (lost := ~np.isfinite(have) & (abs(want) < expected.largest / MARGIN)).any():
                return _described(expected, part, have, want, lost), False
            if (distance > limit).any():
                if expected.name in self.case.random or not Comparison(got, self.case, expected, stated).scan().bad:
                    return None
                wrong = self._unexcused(expected, part, distance, limit, error)
                return (_described(expected, part, have, want, wrong), True) if wrong is not None else None
        return None

    def _unexcused(self, expected: Expected, part: slice, distance: Any, limit: Any, error: float) -> Any:
        """The wrong elements, or None if the case is too ill conditioned to tell."""
        self.usual.reruns.measure_noise()
        if self.usual.expected[expected.name].is_noise:
            return None
        nudge = expected.share_and_nudge[1]
        movement = self._movement(expected, part, self._nudged(nudge))
        wrong, least = distance > limit + MARGIN * movement, float(OUTNUMBER * count(movement > limit))
        if count(wrong) > least and (own := self._own_rounding(expected.name, nudge, error)) > nudge:
            movement = np.maximum(movement, self._movement(expected, part, self._shaken(own, {})))
            wrong, least = wrong & (distance > limit + MARGIN * movement), max(least, TAIL * count(movement > limit))
        return wrong if count(wrong) > least else None

    def _own_rounding(self, name: str, nudge: float, error: float) -> float:
        """By how much the usual inputs would have to be off, to amply explain the variant's error on them.

        TF32 or a 16-bit step may hardly show there, and does not become a mistake where a twist magnifies it.
        """
        usual, part = self.usual.expected[name], slice(values.HOST_ELEMENTS)
        moved = self.usual.reruns.shaken(nudge, 0).get(name) if error else None
        if moved is None or moved.data.size != usual.values.data.size:
            return 0.0
        want = values.on_host(usual.values, part)
        shares = abs(values.on_host(moved, part) - want) / (abs(want) + usual.scale)
        felt = float(np.max(shares, where=np.isfinite(shares), initial=0.0))
        return min(MARGIN * nudge * error / felt, COARSEST) if felt else 0.0

    def _limits(self, expected: Expected, error: float) -> tuple[float, float]:
        if not dtypes.is_float(expected.dtype):
            return 0.0, 0.0
        share = min(max(expected.gross_share, MARGIN * error, MARGIN * self._coarsest), GROSS_ERROR)
        return share, share * expected.scale + FLOORS * self.usual.expected[expected.name].limits(None)[1]

    def _shaken(self, amount: float, spreads: Mapping[str, float]) -> Iterator[Arrays]:
        """Arrays with a spread move by a share of that, which parts their ties and leaves a large mean out of it."""
        for seed in range(SHAKES):
            yield self.case.reruns.shaken(amount, seed, spreads)

    def _nudged(self, nudge: float) -> Iterable[Arrays]:
        if len(self.case.expected) > FEW_OUTPUTS and nudge not in self._kept:
            self._kept[nudge] = list(self._shaken(nudge, self.twist.spreads))
        return self._kept.get(nudge) or self._shaken(nudge, self.twist.spreads)

    def _movement(self, expected: Expected, part: slice, shaken: Iterable[Arrays]) -> Any:
        want = values.on_host(expected.values, part)
        movement = np.zeros(want.shape)
        for outputs in shaken:
            moved = outputs.get(expected.name)
            if moved is None or moved.data.size != expected.values.data.size:
                return np.full(want.shape, np.inf)
            distance = abs(values.on_host(moved, part) - want)
            movement = np.maximum(movement, np.where(np.isfinite(want), np.nan_to_num(distance, nan=np.inf), 0.0))
        return movement

    def _check_agrees(self, got: Arrays, is_finite: bool) -> bool:
        """The problem's own check was written for its own inputs. It counts here only if it bears some rounding."""
        try:
            if not self.case.objection(dict(got)):
                return False
            shaken = self._shaken(0.0, self.twist.spreads)
            return not is_finite or not any(not each or self.case.objection(dict(each)) for each in shaken)
        except ProblemError:
            return False

    @functools.cached_property
    def is_fair(self) -> bool:
        """Whether the reference passes, if it may compute in no wider a type than its inputs and outputs have."""
        got = self.case.reruns.in_own_precision()
        fits = all(name in got and got[name].data.size == e.values.data.size for name, e in self.case.expected.items())
        return fits and not self.objection(got)


def _described(expected: Expected, part: slice, have: Any, want: Any, wrong: Any) -> str:
    worst = int(np.where(wrong, np.nan_to_num(abs(have - want), nan=np.inf), -1).argmax())
    more = count(wrong) - 1
    digits = ".3g" if dtypes.is_float(expected.dtype) else ".0f"
    digits = ".6g" if f"{have[worst]:{digits}}" == f"{want[worst]:{digits}}" else digits
    return f"{have[worst]:{digits}} where {want[worst]:{digits}} is expected, at {expected.at(part.start + worst)}" + (
        f" and {more:,} more" if more else ""
    )
