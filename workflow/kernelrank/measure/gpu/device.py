"""The few things that kernelrank does on the GPU itself. Unless one is named, they use the default stream."""

import ctypes
import functools
import itertools
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kernelrank.formats.profile import MARK
from kernelrank.measure.gpu import kernels
from kernelrank.support import usercode
from kernelrank.support.errors import KernelrankError, NoRoomError

RELEASED, TIMED_OUT, DIFFERS = range(3)
HOST_ALLOC_MAPPED = 2
EMPTY_LAUNCHES, EMPTY_BLOCKER_S = 16, 0.05
# By default the driver spreads streams over eight hardware channels.
STREAMS = 8
PERSISTING_L2_LIMIT = 6  # CU_LIMIT_PERSISTING_L2_CACHE_SIZE
IPC_LAZY_PEER_ACCESS = 1


class _IpcHandle(ctypes.Structure):
    """It goes straight to the driver, since CuPy 14.3 cannot open a handle that has a byte above 127."""

    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


class Device:
    def __init__(self) -> None:
        import cupy

        self.cupy = cupy
        self.runtime = cupy.cuda.runtime
        self.kernels = kernels.load("harness.cu")
        self._blocker = self.kernels.kernel("kernelrank_block")
        attributes = cupy.cuda.Device().attributes
        self.number: int = cupy.cuda.Device().id
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.l2_bytes: int = attributes["L2CacheSize"]
        self._l2_filler = cupy.cuda.Memory(self.l2_bytes)
        self._flags_address = self.runtime.hostAlloc(64, HOST_ALLOC_MAPPED)
        self._flags = (ctypes.c_int * 3).from_address(self._flags_address)
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._joined = cupy.cuda.Event(disable_timing=True)
        # Calls through this keep the interpreter's lock, so a variant's own threads cannot slip work between them.
        self._driver = ctypes.PyDLL("libcuda.so.1")
        self._context: int = cupy.cuda.driver.ctxGetCurrent()
        self._usual_set_aside = self._own_set_aside = self._set_aside()
        self.allows_processes = not attributes.get("ComputeMode")
        self.can_fence = hasattr(self._driver, "cuCtxRecordEvent")  # drivers for CUDA 12.5 and later

    @functools.cached_property
    def streams(self) -> Iterator[Any]:
        """Streams to take in turn. The default stream waits for them, and they wait for it."""
        return itertools.cycle([self.cupy.cuda.Stream() for _ in range(STREAMS)])

    def synchronise(self) -> None:
        self.runtime.deviceSynchronize()

    def synchronise_alone(self) -> None:
        """Wait for the GPU, and let no other Python thread give it more work meanwhile."""
        if len(sys._current_frames()) > 1:
            self._call("cuCtxSynchronize")
        else:
            self.synchronise()

    def is_healthy(self) -> bool:
        """False after an error that only a new process recovers from, such as an illegal address."""
        try:
            self.synchronise()
        except self.runtime.CUDARuntimeError:
            return False
        return True

    def fill(self, address: int, byte: int, count: int) -> None:
        self.runtime.memsetAsync(address, byte, count, 0)

    def copy(self, to: int, source: int, count: int) -> None:
        self._call("cuMemcpyDtoDAsync_v2", to, source, count, 0)

    def share(self, address: int) -> bytes:
        """A handle by which another process can map the allocation at this address."""
        handle = _IpcHandle()
        self._call("cuIpcGetMemHandle", ctypes.addressof(handle), address)
        return bytes(handle)

    def map_shared(self, handle: bytes) -> int:
        address, by_value = ctypes.c_uint64(), _IpcHandle.from_buffer_copy(handle)
        if status := self._driver.cuIpcOpenMemHandle_v2(ctypes.byref(address), by_value, IPC_LAZY_PEER_ACCESS):
            raise self.cupy.cuda.driver.CUDADriverError(status)
        return address.value

    def step_aside(self) -> None:
        """Leave the whole of L2 to the next variant, whatever this one has reserved of it."""
        self._driver.cuCtxResetPersistingL2Cache()  # it fails on cards that have none
        self._own_set_aside = self._set_aside()
        self._change_set_aside(self._usual_set_aside)

    def step_back(self) -> None:
        self._change_set_aside(self._own_set_aside)

    def _set_aside(self) -> int:
        amount = ctypes.c_size_t()
        self._driver.cuCtxGetLimit(ctypes.byref(amount), PERSISTING_L2_LIMIT)
        return amount.value

    def _change_set_aside(self, amount: int) -> None:
        if self._own_set_aside != self._usual_set_aside:
            self._call("cuCtxSetLimit", PERSISTING_L2_LIMIT, amount)

    def flush_l2(self) -> None:
        self._driver.cuCtxResetPersistingL2Cache()  # persisting lines survive a memset
        self.fill(self._l2_filler.ptr, 0, self.l2_bytes)

    def differs(self, pairs: Iterable[tuple[Any, Any]]) -> bool:
        """Whether any of these pairs of arrays do. It waits only once, which on a shared card is most of its time."""
        self._flags[DIFFERS] = 0
        compare = self.kernels.kernel("kernelrank_differs")
        for left, right in pairs:
            blocks = min(self.multiprocessors * 8, left.nbytes // 4096 + 1)
            compare(left, right, left.nbytes, self._flags_address, grid=blocks, block=256, stream=0)
        self.synchronise()
        return bool(self._flags[DIFFERS])

    def time_ms(
        self,
        run: Callable[[], Any],
        blocker_s: float | None,
        fenced: bool = False,
        at_stop: Callable[[], None] | None = None,
        stream: int = 0,
    ) -> tuple[float, bool]:
        """The GPU time of `run` on `stream`, and whether the blocker gave up before the host had queued it all.

        With `fenced`, no stream starts before the first event and the second waits for them all. What `at_stop` queues
        comes straight after the second.
        """
        self._flags[RELEASED] = self._flags[TIMED_OUT] = 0
        try:
            if blocker_s:
                self._blocker(self._flags_address, int(blocker_s * 1e9), grid=1, block=1, stream=stream)
            self._call("cuEventRecord", self._start.ptr, stream)
            if fenced and self.can_fence:
                self._call("cuCtxWaitEvent", self._context, self._start.ptr)
            run()
            if fenced and self.can_fence:
                self._call("cuCtxRecordEvent", self._context, self._joined.ptr)
                self._call("cuStreamWaitEvent", stream, self._joined.ptr, 0)
            elif fenced:
                self.synchronise_alone()
            self._call("cuEventRecord", self._stop.ptr, stream)
            if at_stop:
                at_stop()
        finally:
            self._flags[RELEASED] = 1
        self.synchronise_alone()
        elapsed_ms = ctypes.c_float()
        self._call("cuEventElapsedTime", ctypes.addressof(elapsed_ms), self._start.ptr, self._stop.ptr)
        return elapsed_ms.value, bool(self._flags[TIMED_OUT])

    def empty_launch_ms(self) -> float:
        """The longer of two medians: on the default stream, and over the streams that a plain kernel gets in turn."""

        def sample_ms(stream: int) -> float:
            launch = self.kernels.kernel(MARK).bind(grid=1, block=1, stream=stream)
            self.flush_l2()
            self.synchronise()
            return self.time_ms(launch, EMPTY_BLOCKER_S, stream=stream)[0]

        in_turn = [next(self.streams).ptr for _ in range(EMPTY_LAUNCHES)]
        return max(statistics.median(map(sample_ms, streams)) for streams in ([0] * EMPTY_LAUNCHES, in_turn))

    def _call(self, function: str, *arguments: int) -> None:
        if status := getattr(self._driver, function)(*map(ctypes.c_void_p, arguments)):
            raise self.cupy.cuda.driver.CUDADriverError(status)


@functools.cache
def device() -> Device:
    try:
        return Device()
    except Exception as error:
        if usercode.is_out_of_memory(error):
            raise NoRoomError(f"The GPU has no memory left for another process ({error}).") from None
        raise KernelrankError(f"CUDA cannot be started on this GPU: {error}\nSee `kernelrank doctor`.") from None
