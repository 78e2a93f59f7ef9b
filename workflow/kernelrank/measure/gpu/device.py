"""The few things that kernelrank does on the GPU itself. All of it goes to the default stream."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from kernelrank.measure.gpu import kernels
from kernelrank.support.errors import KernelrankError

RELEASED, TIMED_OUT, DIFFERS = range(3)
HOST_ALLOC_MAPPED = 2


class Device:
    def __init__(self) -> None:
        import cupy

        self.cupy = cupy
        self.runtime = cupy.cuda.runtime
        self.kernels = kernels.load("harness.cu")
        self._blocker = self.kernels.kernel("kernelrank_block")
        attributes = cupy.cuda.Device().attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self._l2_bytes: int = attributes["L2CacheSize"]
        self._l2_filler = cupy.cuda.Memory(self._l2_bytes)
        self._flags_address = self.runtime.hostAlloc(64, HOST_ALLOC_MAPPED)
        self._flags = (ctypes.c_int * 3).from_address(self._flags_address)
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._joined = cupy.cuda.Event(disable_timing=True)
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._context = ctypes.c_void_p(cupy.cuda.driver.ctxGetCurrent())
        self.can_fence = hasattr(self._driver, "cuCtxRecordEvent")  # drivers for CUDA 12.5 and later

    def synchronise(self) -> None:
        self.runtime.deviceSynchronize()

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
        self.runtime.memcpyAsync(to, source, count, self.runtime.memcpyDeviceToDevice, 0)

    def flush_l2(self) -> None:
        self.fill(self._l2_filler.ptr, 0, self._l2_bytes)

    def differs(self, left: Any, right: Any) -> bool:
        self._flags[DIFFERS] = 0
        blocks = min(self.multiprocessors * 8, left.nbytes // 4096 + 1)
        compare = self.kernels.kernel("kernelrank_differs")
        compare(left, right, left.nbytes, self._flags_address, grid=blocks, block=256, stream=0)
        self.synchronise()
        return bool(self._flags[DIFFERS])

    def time_ms(self, run: Callable[[], Any], blocker_s: float | None, fenced: bool = False) -> tuple[float, bool]:
        """The GPU time of `run`, and whether the blocker gave up before the host had queued it all.

        With `fenced`, no stream starts before the first event and the second waits for them all.
        """
        self._flags[RELEASED] = self._flags[TIMED_OUT] = 0
        try:
            if blocker_s:
                self._blocker(self._flags_address, int(blocker_s * 1e9), grid=1, block=1, stream=0)
            self.runtime.eventRecord(self._start.ptr, 0)
            if fenced and self.can_fence:
                self._on_context("cuCtxWaitEvent", self._start)
            run()
            if fenced and self.can_fence:
                self._on_context("cuCtxRecordEvent", self._joined)
                self.cupy.cuda.Stream.null.wait_event(self._joined)
            elif fenced:
                self.synchronise()
            self.runtime.eventRecord(self._stop.ptr, 0)
        finally:
            self._flags[RELEASED] = 1
        self.synchronise()
        return self.runtime.eventElapsedTime(self._start.ptr, self._stop.ptr), bool(self._flags[TIMED_OUT])

    def _on_context(self, function: str, event: Any) -> None:
        if status := getattr(self._driver, function)(self._context, ctypes.c_void_p(event.ptr)):
            raise self.cupy.cuda.driver.CUDADriverError(status)


@functools.cache
def device() -> Device:
    try:
        return Device()
    except Exception as error:
        raise KernelrankError(f"CUDA cannot be started on this GPU: {error}\nSee `kernelrank doctor`.") from None
