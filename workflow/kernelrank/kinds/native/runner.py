"""What running a kernel and running a launcher share: scratch buffers, the names of arguments, and constant memory."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from kernelrank.checking.runner import InProcessRunner, RunContext, Runner
from kernelrank.checking.workspace import OUTPUT_GUARD_BYTE, Buffer, poison_byte
from kernelrank.compilers.arguments import DeviceArray
from kernelrank.device.cuda.context import context
from kernelrank.formats.builds import Constant
from kernelrank.kinds.native import NativeVariant
from kernelrank.kinds.native.binding import Names
from kernelrank.support import dtypes


class NativeRunner(InProcessRunner):
    variant: NativeVariant

    def __init__(self, variant: NativeVariant, given: RunContext) -> None:
        super().__init__(variant, given)
        self._scratch = {name: self._new_scratch(name, given) for name in variant.scratch}
        self.needs_restore |= bool(variant.constants) or any(each.start == "zero" for each in variant.scratch.values())
        self._take(given)

    def _new_scratch(self, name: str, given: RunContext) -> Buffer:
        scratch, guard = self.variant.scratch[name], (OUTPUT_GUARD_BYTE, self.workspace.guard_bytes)
        return Buffer(scratch.shape_at(given.values), dtypes.resolve(scratch.dtype), self.device, *guard)

    def take_up(self, given: RunContext) -> None:
        """Calls that follow each other reuse their scratch, unless it must start as zeros."""
        zeroed = [name for name, each in self.variant.scratch.items() if each.start == "zero"]
        self._scratch = self._scratch | {name: self._new_scratch(name, given) for name in zeroed}
        self._take(given)

    def following(self, given: RunContext) -> Runner:
        self._take(given)
        self.restore()
        return self

    def _take(self, given: RunContext) -> None:
        assert given.workspace is not None
        self.workspace = given.workspace
        self.arrays = {
            name: DeviceArray(buffer.tensor.address, buffer.tensor.dtype.name, buffer.nbytes)
            for name, buffer in (self.workspace.buffers | self._scratch).items()
        }
        self.names = Names(given.values | self.workspace.case.scalars | self.arrays)
        self._copies: list[tuple[int, DeviceArray, object]] = []
        self.bind(given)

    @abstractmethod
    def bind(self, given: RunContext) -> None:
        """Get ready to run with the values in `names`."""

    def fill_constants(self, constants: Sequence[tuple[Constant, int]]) -> None:
        """Fill `__constant__` memory. Each restore does, since inputs change and another runner may share it."""
        for constant, address in constants:
            source, held = self.names.constant(constant, self.variant.constants), None
            if not isinstance(source, DeviceArray):
                held = self.device.xp.asarray(np.frombuffer(source.tobytes(), np.uint8))
                source = DeviceArray(held.data.ptr, "uint8", held.nbytes)
            self._copies.append((address, source, held))

    def restore(self) -> None:
        self.workspace.restore()
        for name, buffer in self._scratch.items():
            zeroed = self.variant.scratch[name].start == "zero"
            buffer.fill(0 if zeroed else poison_byte(buffer.tensor.dtype, self.workspace.case.seed))
        for address, source, _ in self._copies:
            context().copy(address, source.address, source.nbytes, 0)

    def check_own(self) -> None:
        for name, buffer in self._scratch.items():
            buffer.check_guards(name)

    def buffer_bytes(self) -> int:
        return super().buffer_bytes() + sum(buffer.nbytes for buffer in self._scratch.values())
