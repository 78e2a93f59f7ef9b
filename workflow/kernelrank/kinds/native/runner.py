"""What running a kernel and running a launcher share: scratch buffers, the names of arguments, and constant memory."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from kernelrank.compilers.arguments import DeviceArray
from kernelrank.formats.builds import Constant
from kernelrank.kinds.native import NativeVariant
from kernelrank.kinds.native.binding import Names
from kernelrank.measure.checking.workspace import OUTPUT_GUARD_BYTE, Buffer, poison_byte
from kernelrank.measure.gpu.device import device
from kernelrank.measure.runner import InProcessRunner, Runner, Setting
from kernelrank.support import dtypes


class NativeRunner(InProcessRunner):
    variant: NativeVariant

    def __init__(self, variant: NativeVariant, setting: Setting) -> None:
        super().__init__(variant, setting)
        guard = OUTPUT_GUARD_BYTE, self.workspace.guard_bytes
        self._scratch = {
            name: Buffer(scratch.shape_at(setting.values), dtypes.resolve(scratch.dtype), True, *guard)
            for name, scratch in variant.scratch.items()
        }
        self.needs_restore |= bool(variant.constants) or any(each.start == "zero" for each in variant.scratch.values())
        self._take(setting)

    def following(self, setting: Setting) -> Runner:
        self._take(setting)
        self.restore()
        return self

    def _take(self, setting: Setting) -> None:
        assert setting.workspace is not None
        self.workspace = setting.workspace
        self.arrays = {
            name: DeviceArray(buffer.tensor.data.data.ptr, buffer.tensor.dtype.name, buffer.nbytes)
            for name, buffer in (self.workspace.buffers | self._scratch).items()
        }
        self.names = Names(setting.values | self.workspace.case.scalars | self.arrays)
        self._copies: list[tuple[int, DeviceArray, object]] = []
        self.bind(setting)

    @abstractmethod
    def bind(self, setting: Setting) -> None:
        """Get ready to run with the values in `names`."""

    def fill_constants(self, constants: Sequence[Constant], address_of: Callable[[str], int]) -> None:
        """Fill `__constant__` memory. Each restore does, since inputs change and another runner may share it."""
        for constant in constants:
            source, held = self.names.constant(constant, self.variant.constants), None
            if not isinstance(source, DeviceArray):
                held = device().cupy.asarray(np.frombuffer(source.tobytes(), np.uint8))
                source = DeviceArray(held.data.ptr, "uint8", held.nbytes)
            self._copies.append((address_of(constant.symbol), source, held))

    def restore(self) -> None:
        self.workspace.restore()
        for name, buffer in self._scratch.items():
            zeroed = self.variant.scratch[name].start == "zero"
            buffer.fill(0 if zeroed else poison_byte(buffer.tensor.dtype, self.workspace.case.seed))
        for address, source, _ in self._copies:
            device().copy(address, source.address, source.nbytes)

    def check_own(self) -> None:
        for name, buffer in self._scratch.items():
            buffer.check_guards(name)

    def buffer_bytes(self) -> int:
        return super().buffer_bytes() + sum(buffer.nbytes for buffer in self._scratch.values())
