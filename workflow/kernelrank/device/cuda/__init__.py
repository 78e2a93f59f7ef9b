"""An NVIDIA GPU, through CuPy and the driver. Its context is made when it is first needed."""

import contextlib
import ctypes
import statistics
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from kernelrank.device import claims
from kernelrank.device.base import Array, Census, Device, Footprint, Graph, Shape
from kernelrank.device.cards import Card, cards
from kernelrank.device.cuda import ceilings, comparing, driver, footprint, graphs
from kernelrank.device.cuda.context import context
from kernelrank.formats.profile import MARK
from kernelrank.support import dtypes, units
from kernelrank.support.dtypes import DType
from kernelrank.support.errors import KernelrankError

EMPTY_LAUNCHES = 16
IPC_HANDLE_BYTES, IPC_LAZY_PEER_ACCESS = 64, 1
BYTE = np.dtype(np.uint8)


class Cuda(Device):
    name = "cuda"
    has_clock = True
    process_bytes = 750 * 10**6  # with torch's libraries

    @property
    def xp(self) -> Any:
        return context().cupy

    def holds(self, value: Any) -> bool:
        return type(value).__module__.startswith("cupy") or hasattr(value, "__cuda_array_interface__")

    def is_plain(self, value: Any) -> bool:
        return "cupy" in sys.modules and type(value) is sys.modules["cupy"].ndarray

    def to_host(self, array: Array) -> Array:
        return array.get()

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def view(self, address: int, shape: Shape, strides: Shape, dtype: DType, owner: Any) -> Array:
        cuda, (offset, nbytes) = self.xp.cuda, dtypes.extent(shape, strides, dtype.itemsize)
        memory = cuda.UnownedMemory(address - offset, nbytes, owner, context().number)
        return self.xp.ndarray(shape, dtype, cuda.MemoryPointer(memory, offset), strides)

    def fill(self, array: Array, byte: int) -> None:
        if array.size:
            context().runtime.memsetAsync(array.data.ptr, byte, array.size, 0)

    def copy(self, to: Array, source: Array) -> None:
        if to.size:
            context().copy(to.data.ptr, source.data.ptr, to.nbytes, 0)

    def differs(self, pairs: Iterable[tuple[Array, Array]]) -> bool:
        return context().differs(pairs)

    def census(self, mask: Array) -> Census:
        return comparing.census(mask)

    def largest_error(
        self, got: Array, expected: Array, dtypes: tuple[DType, DType], limits: tuple[float, float, Any], scale: float
    ) -> float | None:
        return comparing.largest_error(got, expected, dtypes, limits, scale)

    def root_mean_square(self, array: Array, dtype: DType) -> float | None:
        return comparing.root_mean_square(array, dtype)

    def allocate_shared(self, nbytes: int) -> tuple[Array, Any]:
        footprint.make_room(nbytes)
        try:
            memory = self.xp.cuda.Memory(nbytes)
        except context().runtime.CUDARuntimeError as error:
            raise MemoryError(f"a buffer needs {units.amount(nbytes, 'B')} ({error})") from None
        handle = driver.checked(driver.api().cuIpcGetMemHandle(memory.ptr))
        return self.view(memory.ptr, (nbytes,), (1,), BYTE, memory), ctypes.string_at(handle.getPtr(), IPC_HANDLE_BYTES)

    def map_shared(self, handle: Any, nbytes: int) -> Array:
        mapping = _Mapping(handle)
        return self.view(mapping.address, (nbytes,), (1,), BYTE, mapping)

    def free_and_total_bytes(self) -> tuple[int, int]:
        free, total = context().runtime.memGetInfo()
        return free, total

    def make_room(self, always: bool = False) -> None:
        (footprint.give_back if always else footprint.make_room)()

    def allocate_exactly(self) -> None:
        self.xp.cuda.set_allocator(None)

    def allocated_bytes(self) -> int:
        return footprint.allocated_bytes()

    def watching(self) -> Any:
        return footprint.watching(Footprint())

    @property
    def can_fence(self) -> bool:  # type: ignore[override]
        return context().can_fence

    def synchronise(self) -> None:
        context().synchronise()

    def next_stream(self) -> int:
        return int(next(context().streams).ptr)

    def flush_cache(self) -> None:
        context().flush_l2()

    def fill_cache(self, written: float) -> None:
        context().fill_l2(written)

    def aside(self) -> contextlib.AbstractContextManager[int]:
        return graphs.aside()

    def captured(self, work: Callable[[], object], to_time: bool = False) -> Graph:
        return (graphs.among_others if to_time else graphs.captured)(work)

    def replay_cost_ms(self) -> float:
        return graphs.replay_cost_ms()

    def time_ms(
        self,
        run: Callable[[], Any],
        blocker_s: float | None,
        fenced: bool = False,
        at_stop: Callable[[], None] | None = None,
        stream: int = 0,
    ) -> tuple[float, bool]:
        return context().time_ms(run, blocker_s, fenced, at_stop, stream)

    def empty_launch_ms(self) -> float:
        """The longer of two medians: on the default stream, and over the streams that a plain kernel gets in turn."""

        def sample_ms(stream: int) -> float:
            launch = context().kernels.kernel(MARK).bind(grid=1, block=1, stream=stream)
            self.flush_cache()
            self.synchronise()
            return self.time_ms(launch, graphs.EMPTY_BLOCKER_S, stream=stream)[0]

        in_turn = [self.next_stream() for _ in range(EMPTY_LAUNCHES)]
        return max(statistics.median(map(sample_ms, streams)) for streams in ([0] * EMPTY_LAUNCHES, in_turn))

    def ceiling(self, name: str) -> float | None:
        return ceilings.measure(name)

    def energy_j(self) -> float | None:
        from kernelrank.device import monitor

        return monitor.energy_j(claims.claimed_card())

    @contextlib.contextmanager
    def counted(self, marked: bool) -> Iterator[None]:
        context().runtime.profilerStart()
        try:
            if marked:
                context().kernels.kernel(MARK)(grid=1, block=1, stream=0)
            yield
        finally:
            context().runtime.profilerStop()

    def start(self) -> None:
        context()

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Card | None]:
        if self.xp.cuda.Device().id != (number := context().number):
            raise KernelrankError(f"bench() has used GPU {number} in this process, and cannot change to another.")
        name = driver.uuids()[number]
        self.synchronise()
        yield next((card for card in cards() if card.uuid.replace("-", "").endswith(name)), cards()[0])
        if "torch" in sys.modules:
            self.xp.get_default_memory_pool().free_all_blocks()

    def is_healthy(self) -> bool:
        try:
            context().runtime.deviceSynchronize()
        except context().runtime.CUDARuntimeError:
            return False
        return True

    @property
    def allows_processes(self) -> bool:
        return not context().attribute("COMPUTE_MODE")

    @property
    def shares_faults(self) -> bool:
        return bool(context().attribute("MPS_ENABLED")) or claims.under_mps()

    def step_aside(self) -> None:
        context().step_aside()

    def step_back(self) -> None:
        context().step_back()


class _Mapping:
    """Another process's allocation, for as long as this object lives."""

    def __init__(self, handle: bytes) -> None:
        api, opened = driver.api(), driver.api().CUipcMemHandle()
        context()
        ctypes.memmove(opened.getPtr(), handle, IPC_HANDLE_BYTES)
        self.address = int(driver.checked(api.cuIpcOpenMemHandle(opened, IPC_LAZY_PEER_ACCESS)))
        weakref.finalize(self, api.cuIpcCloseMemHandle, self.address).atexit = False
