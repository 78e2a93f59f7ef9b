"""The buffers that variants work in: between guard bands, and restored before every run."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelrank.config.variant import Tolerance
from kernelrank.measure.checking.problem import Case
from kernelrank.measure.checking.tensors import Tensor, adopt, array_module, is_array
from kernelrank.measure.checking.tolerance import compare
from kernelrank.measure.gpu.device import device
from kernelrank.support import dtypes
from kernelrank.support.dtypes import DType
from kernelrank.support.errors import VariantError

# Wider than what a block's overrun reaches, and a multiple of every alignment that a kernel may count on.
GUARD_BYTES = 64 * 1024
# All bits set is a NaN in every float type, so a stray read spoils the result.
NAN_BYTE = 0xFF
# Unlike the inputs' guards, so that copying one guard over another shows.
OUTPUT_GUARD_BYTE = 0xC3
# Any integer may be a right answer, so the two inputs of a check get different poison.
INTEGER_POISON = (0xA5, 0x5A)


class Buffer:
    def __init__(self, shape: tuple[int, ...], dtype: DType, gpu: bool, guard_byte: int, guard_bytes: int) -> None:
        xp = array_module(gpu)
        self.nbytes = math.prod(shape) * dtype.itemsize
        whole = xp.empty(self.nbytes + 2 * guard_bytes, np.uint8)
        end = guard_bytes + self.nbytes
        self.tensor = Tensor(whole[guard_bytes:end].view(dtypes.storage(dtype)).reshape(shape), dtype)
        self._guards = {"before its start": adopt(whole[:guard_bytes]), "past its end": adopt(whole[end:])}
        self._pattern = adopt(np.full(guard_bytes, guard_byte, np.uint8)).to(gpu)
        self.mend_guards()

    def mend_guards(self) -> None:
        for guard in self._guards.values():
            _copy(guard, self._pattern)

    def fill(self, byte: int) -> None:
        if not self.tensor.on_gpu:
            self.tensor.bytes().fill(byte)
        elif self.nbytes:
            device().fill(self.tensor.data.data.ptr, byte, self.nbytes)

    def set(self, source: Tensor) -> None:
        _copy(self.tensor, source)

    def check_guards(self, name: str) -> None:
        for side, guard in self._guards.items():
            if not guard.same_bytes(self._pattern):
                changed = np.count_nonzero(guard.to(False).data != self._pattern.to(False).data)
                raise VariantError("wrong", f"{name}: wrote outside the buffer, {changed:,} bytes {side}")


def _copy(to: Tensor, source: Tensor) -> None:
    if not to.on_gpu:
        np.copyto(to.data, source.data)
    elif to.data.nbytes:
        device().copy(to.data.data.ptr, source.data.data.ptr, to.data.nbytes)


def poison_byte(dtype: DType, seed: int) -> int:
    return NAN_BYTE if dtypes.is_float(dtype) else INTEGER_POISON[seed % 2]


class Workspace:
    """All inputs and outputs of one size, on one side. An output that starts as an input is that input's buffer."""

    def __init__(self, case: Case, gpu: bool, guard_bytes: int = GUARD_BYTES) -> None:
        self.gpu, self.guard_bytes = gpu, guard_bytes
        self.buffers: dict[str, Buffer] = {}
        self.load(case)

    def load(self, case: Case) -> None:
        """Put a case's inputs in, keeping every buffer that still fits."""
        self.case = case
        self._pristine = {name: tensor.to(self.gpu) for name, tensor in case.inputs.items()}
        self._updated = {spec.start for spec in case.outputs}
        for name, tensor in self._pristine.items():
            guard_byte = OUTPUT_GUARD_BYTE if name in self._updated else NAN_BYTE
            self._provide(name, tensor.data.shape, tensor.dtype, guard_byte).set(tensor)
        for spec in case.outputs:
            if spec.start and spec.start in case.inputs:
                self.buffers[spec.name] = self.buffers[spec.start]
            else:
                self._provide(spec.name, tuple(spec.shape), dtypes.resolve(spec.dtype), OUTPUT_GUARD_BYTE)

    def _provide(self, name: str, shape: tuple[int, ...], dtype: DType, guard_byte: int) -> Buffer:
        buffer = self.buffers.get(name)
        if buffer is None or (buffer.tensor.data.shape, buffer.tensor.dtype) != (shape, dtype):
            buffer = self.buffers[name] = Buffer(shape, dtype, self.gpu, guard_byte, self.guard_bytes)
        buffer.mend_guards()
        return buffer

    @property
    def only_poisoned(self) -> bool:
        """Whether a run gives the right result without a restore before it."""
        return self._updated == {"poison"}

    def restore(self) -> None:
        for spec in self.case.outputs:
            buffer = self.buffers[spec.name]
            if spec.start in self._pristine:
                buffer.set(self._pristine[spec.start])
            else:
                buffer.fill(0 if spec.start == "zero" else poison_byte(buffer.tensor.dtype, self.case.seed))

    def check_untouched(self) -> None:
        """Raise `wrong` if an input or a guard band has changed."""
        for name, buffer in self.buffers.items():
            buffer.check_guards(name)
        for name, pristine in self._pristine.items():
            tensor = self.buffers[name].tensor
            if name not in self._updated and not tensor.same_bytes(pristine):
                changed = (tensor.bytes() != pristine.bytes()).reshape(-1, tensor.dtype.itemsize).any(axis=1)
                index = ", ".join(str(int(i)) for i in np.unravel_index(int(changed.argmax()), tensor.data.shape))
                raise VariantError(
                    "wrong",
                    f"changed its input {name}: {int(changed.sum()):,} of {changed.size:,} elements, the first at "
                    f"[{index}]. If it is meant to work in place, say so in outputs() of problem.py.",
                )

    def name_returned(self, returned: Any) -> dict[str, Any]:
        names = list(self.case.expected)
        if isinstance(returned, Mapping):
            for name in returned.keys() - set(names):
                raise VariantError("wrong", f"returned {name!r}, but the outputs are: {', '.join(names)}")
            return dict(returned)
        if isinstance(returned, tuple) and len(returned) == len(names):
            return dict(zip(names, returned, strict=True))
        if is_array(returned) or isinstance(returned, list | tuple | int | float | complex | np.generic):
            if len(names) != 1:
                raise VariantError("wrong", f"must return a dict or a tuple of all its outputs: {', '.join(names)}")
            return {names[0]: returned}
        return {}

    def verify(self, returned: Any, tolerance: Tolerance | None) -> float:
        """Check what a run wrote or returned, and give the largest error."""
        self.check_untouched()
        named, errors = self.name_returned(returned), []
        for spec in self.case.outputs:
            expected, got = self.case.expected[spec.name], self.buffers[spec.name].tensor
            if spec.name in named:
                got = _as_output(named[spec.name], spec.name, expected.shape, expected.dtype)
            poison = poison_byte(expected.dtype, self.case.seed) if spec.start == "poison" else None
            errors.append(compare(got, expected, tolerance, poison, self.case.nudge))
        return max(errors)


def _as_output(value: Any, name: str, shape: tuple[int, ...], dtype: DType) -> Tensor:
    tensor = adopt(value)
    if type(value) in (int, float, complex, bool, list, tuple):  # Python's numbers have no width to hold against them
        same_kind = dtypes.is_float(dtype) or not dtypes.is_float(tensor.dtype)
        tensor = adopt(np.asarray(value, dtype)) if same_kind else tensor
    same_shape = tensor.data.shape == shape or tensor.data.size == math.prod(shape) == 1
    if not same_shape or tensor.dtype != dtype:
        returned = f"{tensor.dtype.name}{list(tensor.data.shape)}"
        raise VariantError("wrong", f"{name}: returned {returned}, expected {dtype.name}{list(shape)}")
    return tensor
