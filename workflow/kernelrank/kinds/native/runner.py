"""What running a kernel and running a launcher share: scratch buffers, the names of arguments, and constant memory."""

from collections.abc import Callable, Sequence

import numpy as np

from kernelrank.compilers.arguments import DeviceArray
from kernelrank.formats.builds import Constant
from kernelrank.kinds.native import NativeVariant
from kernelrank.kinds.native.binding import Names
from kernelrank.measure.checking.workspace import OUTPUT_GUARD_BYTE, Buffer, poison_byte
from kernelrank.measure.gpu.device import device
from kernelrank.measure.runner import InProcessRunner, Setting
from kernelrank.support import dtypes


class NativeRunner(InProcessRunner):
    def __init__(self, variant: NativeVariant, setting: Setting) -> None:
        super().__init__(variant, setting)
        workspace = self.workspace
        self._scratch: dict[str, tuple[Buffer, int]] = {}
        for name, scratch in variant.scratch.items():
            shape, dtype = scratch.shape_at(setting.values), dtypes.resolve(scratch.dtype)
            start = 0 if scratch.start == "zero" else poison_byte(dtype, workspace.case.seed)
            self._scratch[name] = Buffer(shape, dtype, True, OUTPUT_GUARD_BYTE, workspace.guard_bytes), start
            self.needs_restore |= start == 0
        buffers = workspace.buffers | {name: buffer for name, (buffer, _) in self._scratch.items()}
        arrays = {
            name: DeviceArray(buffer.tensor.data.data.ptr, buffer.tensor.dtype.name, buffer.nbytes)
            for name, buffer in buffers.items()
        }
        self.names = Names(setting.values | workspace.case.scalars | arrays)
        self._written = variant.constants
        self._copies: list[tuple[int, DeviceArray, object]] = []

    def fill_constants(self, constants: Sequence[Constant], address_of: Callable[[str], int]) -> None:
        """From now on, at every restore: the inputs may change, and another runner may use the same memory."""
        for constant in constants:
            source, held = self.names.constant(constant, self._written[constant.declared.name or ""]), None
            if not isinstance(source, DeviceArray):
                held = device().cupy.asarray(np.frombuffer(source.tobytes(), np.uint8))
                source = DeviceArray(held.data.ptr, "uint8", held.nbytes)
            self._copies.append((address_of(constant.symbol), source, held))
            self.needs_restore = True

    def restore(self) -> None:
        self.workspace.restore()
        for buffer, start in self._scratch.values():
            buffer.fill(start)
        for address, source, _ in self._copies:
            device().copy(address, source.address, source.nbytes)

    def verify(self) -> float:
        for name, (buffer, _) in self._scratch.items():
            buffer.check_guards(name)
        return self.workspace.verify(None, self.variant.tolerance)

    def buffer_bytes(self) -> int:
        return super().buffer_bytes() + sum(buffer.nbytes for buffer, _ in self._scratch.values())
