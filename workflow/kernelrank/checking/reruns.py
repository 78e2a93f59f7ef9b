"""Further runs of a case's reference, which show how exact it is, and whether it is random."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kernelrank.checking import values
from kernelrank.checking.callers import Caller
from kernelrank.checking.limits import Expected
from kernelrank.checking.tensors import Tensor, adopt
from kernelrank.support import dtypes, usercode

# An element's movement is the largest of this many random draws, so that it is almost never small by chance.
MAX_NUDGES = 12
# An input whose step is this many times a nudge rounds back to what it was.
STIFF = 4
NOISE_DRAWS = 3
# For repeating a reference with small outputs, to see whether it is random.
NOTICING_S = 0.5


class Reruns:
    def __init__(
        self, caller: Caller, inputs: dict[str, Tensor], scalars: dict[str, Any], expected: dict[str, Expected]
    ) -> None:
        """The reference has just given what is `expected`."""
        self._caller, self.inputs, self.scalars, self.expected = caller, inputs, scalars, expected
        self.random: set[str] = set()  # the outputs that have been seen to differ from run to run
        self._may_be_random, self._repeats = caller.may_be_random, 0
        self._nudges: dict[float, int] = {}

    @property
    def _floats(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.inputs.items() if dtypes.is_float(tensor.dtype)}

    def _attempted(self, inputs: dict[str, Tensor], moved: tuple[float, int] | None = None) -> dict[str, Tensor]:
        """No outputs, if the reference insists on its inputs' exact values or dtypes.

        `moved` is an amount and a seed for the weights that it holds itself, which are rounded as inputs are.
        """
        try:
            with np.errstate(all="ignore"), self._caller.weights_moved(*moved) if moved else contextlib.nullcontext():
                return self._caller.reference(inputs, self.scalars)
        except Exception as error:
            if usercode.is_out_of_memory(error):  # the tolerance must not depend on how full the card is
                raise
            return {}

    def notice_randomness(self, elements: int) -> set[str]:
        """Repeat the reference until so many elements have had the chance to differ. Returns those outputs that did."""
        deadline = time.monotonic() + NOTICING_S
        while self._may_be_random:
            steady = {name: each for name, each in self.expected.items() if name not in self.random}
            size = sum(each.values.data.size for each in steady.values())
            if not size or self._repeats * size >= elements:
                break
            self._repeats = self._repeats + 1 if time.monotonic() < deadline else elements
            outputs = self._attempted(self.inputs)
            self.random |= {
                name for name in steady.keys() & outputs.keys() if values.differ(outputs[name], steady[name])
            }
        return self.random

    def shaken(self, amount: float, seed: int, spreads: Mapping[str, float] = {}) -> dict[str, Tensor]:
        """On inputs that are off by this share of themselves or of their spread, and by at least one step."""
        inputs = dict(self.inputs)
        for place, (name, tensor) in enumerate(self._floats.items()):
            step = values.step_of(tensor.dtype)
            share = step if name in spreads else max(amount, step)
            inputs[name] = values.shaken(tensor, share, [seed, place], max(amount, step) * spreads.get(name, 0.0))
        return self._attempted(inputs, (amount, seed))

    def in_own_precision(self) -> dict[str, Tensor]:
        """With no type wider than the widest of its inputs and outputs."""
        kinds = [each.dtype for each in self.inputs.values()] + [each.dtype for each in self.expected.values()]
        floats = [kind for kind in kinds if dtypes.is_float(kind) and kind.kind != "c" and kind.itemsize > 1]
        with self._caller.narrowed(max(floats, key=lambda kind: kind.itemsize, default=np.dtype(np.float32))):
            return self._attempted(self.inputs)

    def measure_noise(self) -> None:
        """How far each output moves if its inputs, in float32 or wider, are off by one rounding."""
        outputs = [each for each in self.expected.values() if each.noise is None and dtypes.is_float(each.dtype)]
        if not outputs:
            return
        squares: dict[str, list[float]] = {each.name: [] for each in outputs}
        for seed in range(NOISE_DRAWS):
            inputs = dict(self.inputs)
            for place, (name, tensor) in enumerate(self._floats.items()):
                wide = tensor.dtype if tensor.dtype.itemsize > 2 else np.dtype(np.float32)
                inputs[name] = values.shaken(tensor, values.step_of(wide), [seed, place], dtype=wide)
            moved = self._attempted(inputs, (0.0, seed))
            for each in outputs:
                if each.name in moved and moved[each.name].data.size == each.values.data.size:
                    squares[each.name].append(values.mean_square(moved[each.name], each.values))
        sizes = [math.sqrt(values.mean_square(tensor)) for tensor in self._floats.values()]
        input_size = max([*sizes, self._caller.weights_size()])
        for each in outputs:
            each.note_noise(math.sqrt(np.mean(squares[each.name] or [0.0])), input_size)

    def _nudged(self, amount: float, seed: int) -> dict[str, Tensor]:
        nudged = self.inputs | self._caller.nudged(self._floats, amount, seed)
        return self._attempted(nudged, (amount, seed)) if self._floats or self._caller.weights_size() else {}

    def movements_at(self, expected: Expected, places: Any) -> Iterator[Any]:
        """How far the elements at some flat places move under each nudge, with no cap."""
        for seed in range(1, MAX_NUDGES + 1):
            moved = self._nudged(expected.share_and_nudge[1], seed).get(expected.name)
            if moved and moved.data.size == expected.values.data.size:
                yield abs(moved.numbers(places) - expected.values.numbers(places))

    def nudge(self, amount: float) -> bool:
        """Run the reference on inputs that are off by about `amount`, and note how far each output element moves."""
        count = self._nudges[amount] = self._nudges.get(amount, 0) + 1
        if count > MAX_NUDGES:
            return False
        floats, xp, moved = self._floats, self._caller.device.xp, self._nudged(amount, count)
        is_stiff = any(values.step_of(tensor.dtype) > STIFF * amount for tensor in floats.values())
        for name, expected in self.expected.items():
            if not dtypes.is_float(expected.dtype) or expected.share_and_nudge[1] != amount:
                continue
            if name in moved and moved[name].data.size == expected.values.data.size:
                distance = xp.abs(moved[name].numbers() - expected.values.numbers())
                distance += amount * expected.scale * (is_stiff and expected.is_16_bit)
                distance = xp.fmin(xp.fmax(distance, expected.moved()), expected.most_movement)
                is_half = expected.dtype.itemsize == 2  # or a model's cache would need four times its memory for this
                expected.movement = values.rounded(distance, expected.dtype) if is_half else adopt(distance)
            else:
                expected.movement = amount * expected.scale
        if not moved:
            self._nudges[amount] = MAX_NUDGES
        return True
