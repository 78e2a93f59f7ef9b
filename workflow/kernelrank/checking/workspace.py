"""The buffers that variants work in: between guard bands, and restored before every run."""

import copy
import functools
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelrank.checking.memory import Block
from kernelrank.checking.tensors import Tensor, adopt
from kernelrank.device.base import Device
from kernelrank.device.devices import HOST
from kernelrank.formats.measurements import ArraySpec
from kernelrank.support import dtypes, nesting
from kernelrank.support.dtypes import DType, extent
from kernelrank.support.errors import VariantError

# Wider than what a block's overrun reaches, and a multiple of every alignment that a kernel may count on.
GUARD_BYTES = 64 * 1024
# All bits set is a NaN in every float type, so a stray read spoils the result.
NAN_BYTE = 0xFF
# Unlike the inputs' guards, so that copying one guard over another shows.
OUTPUT_GUARD_BYTE = 0xC3
# Any integer may be a right answer, so the two inputs of a check get different poison.
INTEGER_POISON = (0xA5, 0x5A)
# An array whose length depends on the draw gets this much more memory once it has outgrown its first.
HEADROOM = 1.1


class Buffer:
    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        device: Device,
        guard_byte: int,
        guard_bytes: int,
        strides: tuple[int, ...] | None = None,
        block: Block | None = None,
        start: int = 0,
    ) -> None:
        """Its first guard band begins `start` bytes into the block."""
        offset, self.nbytes = extent(shape, strides, dtype.itemsize)
        block = block or Block(self.nbytes + 2 * guard_bytes, device)
        self._recipe = shape, dtype, device, guard_byte, guard_bytes, strides, block, start
        self.device, end = device, guard_bytes + self.nbytes
        self.span = block.bytes[start : start + end + guard_bytes]  # with its guard bands
        self.raw = adopt(self.span[guard_bytes:end])
        data, storage = self.raw.data, dtypes.storage(dtype)
        if strides is None:
            self.tensor = Tensor(data.view(storage).reshape(shape), dtype)
        else:
            self.tensor = Tensor(device.view(device.address(data) + offset, shape, strides, storage, data), dtype)
        self._guards = {
            "before its start": adopt(self.span[:guard_bytes]),
            "past its end": adopt(self.span[end:]),
        }
        self._guard_byte = guard_byte
        self.mend_guards()

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffer, self._recipe

    def moved(self, block: Block, start: int) -> "Buffer":
        return Buffer(*self._recipe[:-2], block, start)

    def mend_guards(self) -> None:
        for guard in self._guards.values():
            self.device.fill(guard.data, self._guard_byte)

    def fill(self, byte: int) -> None:
        self.device.fill(self.raw.data, byte)

    def set(self, source: Tensor) -> None:
        """Copy `source` in. It is contiguous, and has the bytes of this buffer's whole span."""
        self.device.copy(self.raw.data, source.data)

    def guards(self) -> list[tuple[Tensor, Tensor]]:
        """Each guard band, paired with the bytes that it should hold."""
        return [(each, _pattern(each.data.size, self._guard_byte, self.device)) for each in self._guards.values()]

    def check_guards(self, name: str) -> None:
        for side, (guard, pattern) in zip(self._guards, self.guards(), strict=True):
            if not guard.same_bytes(pattern):
                changed = np.count_nonzero(guard.to(HOST).data != self._guard_byte)
                raise VariantError("wrong", f"{name}: wrote outside the buffer, {changed:,} bytes {side}")


@functools.cache
def _pattern(length: int, byte: int, device: Device) -> Tensor:
    return adopt(np.full(length, byte, np.uint8)).to(device)


def poison_byte(dtype: DType, seed: int) -> int:
    return NAN_BYTE if dtypes.is_float(dtype) else INTEGER_POISON[seed % 2]


@dataclass(frozen=True)
class Terms:
    """What a variant's process is told of a case. It never gets the reference's values."""

    seed: int
    scalars: dict[str, Any]
    inputs: list[str]
    outputs: list[ArraySpec]
    writable: tuple[str, ...] = ()  # inputs that a variant may overwrite, though they are no outputs
    nests: dict[str, Any] = field(default_factory=dict)  # the outlines of the inputs that are containers
    results: dict[str, Any] = field(default_factory=dict)  # the outline of every output, in order

    def named(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """All that a variant may ask for, given an array for each buffer."""
        return self.scalars | nesting.assembled(self.results | self.nests, arrays)


class Workspace:
    """All inputs and outputs of one size, on one device. An output that starts as an input is that input's buffer."""

    case: Terms

    def __init__(self, device: Device, guard_bytes: int = GUARD_BYTES, shared: bool = False) -> None:
        self.device, self.guard_bytes, self.is_shared = device, guard_bytes, shared
        self.buffers: dict[str, Buffer] = {}
        self.snapshots: dict[str, Buffer] = {}  # each output, as it stood when a clock stopped
        self._starts: dict[str, Buffer] = {}  # of the inputs that are worked on in place
        self._updated: dict[str, Buffer] = {}  # those inputs
        self._pristine: dict[str, Tensor] = {}
        self.blocks: dict[tuple[str, str], list[Block]] = defaultdict(list)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pristine": {}, "blocks": {}}

    def load(self, inputs: Mapping[str, Tensor], case: Terms) -> None:
        """Put inputs in, with the strides that they came with. An array of the same shape gets the same address."""
        self.case, updated = case, {*case.writable, *(spec.start for spec in case.outputs)}
        self.buffers, self.snapshots, self._starts, self._updated, self._pristine = {}, {}, {}, {}, {}
        for name, tensor in inputs.items():
            shape, guard_byte = tensor.data.shape, OUTPUT_GUARD_BYTE if name in updated else NAN_BYTE
            buffer = self.buffers[name] = self._provide("", name, shape, tensor.dtype, guard_byte, tensor.layout)
            image = tensor.to(self.device)
            if tensor.layout:
                buffer.fill(NAN_BYTE)  # the gaps between its elements
                buffer.tensor.data[...] = image.data
                image = buffer.raw.copy()
            buffer.set(image)
            if name in updated:
                self._starts[name] = self._provide("start", name, (buffer.nbytes,), buffer.raw.dtype)
                self._starts[name].set(image)
                self._updated[name] = buffer
            else:
                self._pristine[name] = image
        for spec in case.outputs:
            shape, dtype = tuple(spec.shape), dtypes.resolve(spec.dtype)
            self.snapshots[spec.name] = self._provide("snapshot", spec.name, shape, dtype)
            if spec.start in self._starts:
                self.buffers[spec.name] = self.buffers[spec.start]
            else:
                self._pristine.pop(spec.name, None)
                self.buffers[spec.name] = self._provide("", spec.name, shape, dtype)
        self._origins = self._provide("origins", "", (len(case.outputs),), np.dtype(np.uint8))
        self.restore()
        self.device.synchronise()

    def moved(self, block: Block, starts: Mapping[Buffer, int]) -> "Workspace":
        """One like it, whose inputs and outputs lie at these places of a block. The two share their snapshots."""
        other, moved = copy.copy(self), {buffer: buffer.moved(block, start) for buffer, start in starts.items()}
        other.buffers = {name: moved[buffer] for name, buffer in self.buffers.items()}
        other._updated = {name: moved[buffer] for name, buffer in self._updated.items()}
        return other

    @property
    def written_share(self) -> float:
        """The outputs' share of all its bytes."""
        written = sum(each.nbytes for each in self.snapshots.values())
        return written / max(written + sum(self.buffers[name].nbytes for name in self.case.inputs), 1)

    def note_returned(self, names: Collection[str]) -> None:
        """These snapshots are of arrays that a variant has made itself, and so never held the poison."""
        self._origins.fill(0)
        for place in (place for place, name in enumerate(self.snapshots) if name in names):
            self.device.fill(self._origins.raw.data[place : place + 1], 1)

    def poison_of(self, spec: ArraySpec) -> int | None:
        """The byte that this output's snapshot has where the variant wrote nothing."""
        if spec.start != "poison" or self._origins.raw.to(HOST).data[list(self.snapshots).index(spec.name)]:
            return None
        return poison_byte(dtypes.resolve(spec.dtype), self.case.seed)

    def _provide(
        self,
        use: str,
        name: str,
        shape: tuple[int, ...],
        dtype: DType,
        guard_byte: int = OUTPUT_GUARD_BYTE,
        strides: tuple[int, ...] | None = None,
    ) -> Buffer:
        blocks, needed = self.blocks[use, name], extent(shape, strides, dtype.itemsize)[1] + 2 * self.guard_bytes
        block = next((block for block in blocks if block.nbytes >= needed), None)
        if block is None:
            block = Block(int(needed * HEADROOM) if blocks else needed, self.device, self.is_shared)
            blocks.append(block)
        return Buffer(shape, dtype, self.device, guard_byte, self.guard_bytes, strides, block)

    @property
    def only_poisoned(self) -> bool:
        """Whether a run gives the right result without a restore before it."""
        return not self._starts and all(spec.start == "poison" for spec in self.case.outputs)

    def restore(self) -> None:
        for name, start in self._starts.items():
            self._updated[name].set(start.raw)
        for spec in self.case.outputs:
            buffer = self.buffers[spec.name]
            if spec.start not in self._starts:
                buffer.fill(0 if spec.start == "zero" else poison_byte(buffer.tensor.dtype, self.case.seed))

    def check_untouched(self) -> None:
        """Raise `wrong` if an input or a guard band has changed."""
        pairs = [pair for buffer in self.buffers.values() for pair in buffer.guards()]
        pairs += [(self.buffers[name].raw, pristine) for name, pristine in self._pristine.items()]
        if not self.device.differs((left.data, right.data) for left, right in pairs):
            return
        for name, buffer in self.buffers.items():
            buffer.check_guards(name)
        for name, pristine in self._pristine.items():
            buffer = self.buffers[name]
            if not buffer.raw.same_bytes(pristine):
                changed = (buffer.raw.data != pristine.bytes()).reshape(-1, buffer.tensor.dtype.itemsize).any(axis=1)
                index = (
                    ", ".join(str(int(i)) for i in np.unravel_index(int(changed.argmax()), pristine.data.shape))
                    if buffer.tensor.data.flags.c_contiguous
                    else f"{int(changed.argmax())} in memory"
                )
                raise VariantError(
                    "wrong",
                    f"changed its input {name}: {int(changed.sum()):,} of {changed.size:,} elements, the first at "
                    f"[{index}]. If it is meant to work in place, say so in outputs() of problem.py.",
                )
