"""What one process holds on the GPU: kernelrank's own kernels, its events and flags, and its share of L2."""

import ctypes
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kernelrank.device.cuda import driver, in_cupy, kernels
from kernelrank.device.cuda.driver import checked, holding_lock
from kernelrank.support import usercode
from kernelrank.support.errors import MachineError, NoRoomError

RELEASED, TIMED_OUT, DIFFERS = range(3)
HOST_ALLOC_MAPPED = 2
# By default the driver spreads streams over eight hardware channels.
STREAMS = 8
# L2 does not always evict its oldest line, so reads must pass through it more than once to clear it.
FILLINGS, FILL_BLOCK, FILL_BYTES = 2, 256, 16
# After a fault, MPS refuses new processes until the last of the old ones has gone.
MPS_RECOVERY_S, RETRY_S = 30.0, 0.2


class Context:
    def __init__(self) -> None:
        import cupy

        self.cupy, self.runtime, self._api = cupy, cupy.cuda.runtime, driver.api()
        in_cupy.compile_headers_anew()
        self.kernels = kernels.load("harness.cu")
        self._blocker = self.kernels.kernel("kernelrank_block")
        self.number: int = cupy.cuda.Device().id
        self.multiprocessors = self.attribute("MULTIPROCESSOR_COUNT")
        self.l2_bytes = self.attribute("L2_CACHE_SIZE")
        self._l2_filler = cupy.cuda.Memory(FILLINGS * self.l2_bytes)
        self.runtime.memsetAsync(self._l2_filler.ptr, 0, FILLINGS * self.l2_bytes, 0)
        self._flags_address = self.runtime.hostAlloc(64, HOST_ALLOC_MAPPED)
        self._flags = (ctypes.c_int * 3).from_address(self._flags_address)
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._joined = cupy.cuda.Event(disable_timing=True)
        self._handle = int(checked(self._api.cuCtxGetCurrent()))
        self._set_aside_limit = self._api.CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE
        self._usual_set_aside = self._own_set_aside = self._set_aside()
        self.can_fence = driver.version() >= driver.FENCES_SINCE
        self._record = holding_lock("cuEventRecord", 2)
        self._wait_for_all = holding_lock("cuCtxSynchronize", 0)
        self.copy = holding_lock("cuMemcpyDtoDAsync", 4)

    def attribute(self, name: str) -> int:
        """0 for one that this driver does not know."""
        code = getattr(self._api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._api.cuDeviceGetAttribute(code, self._api.CUdevice(self.number))[1] or 0)

    @functools.cached_property
    def streams(self) -> Iterator[Any]:
        return itertools.cycle([self.cupy.cuda.Stream() for _ in range(STREAMS)])

    def synchronise(self) -> None:
        if len(sys._current_frames()) > 1:
            self._wait_for_all()
        else:
            self.runtime.deviceSynchronize()

    def step_aside(self) -> None:
        self._api.cuCtxResetPersistingL2Cache()  # it fails on cards that have none
        self._own_set_aside = self._set_aside()
        self._change_set_aside(self._usual_set_aside)

    def step_back(self) -> None:
        self._change_set_aside(self._own_set_aside)

    def _set_aside(self) -> int:
        return int(self._api.cuCtxGetLimit(self._set_aside_limit)[1] or 0)

    def _change_set_aside(self, amount: int) -> None:
        if self._own_set_aside != self._usual_set_aside:
            checked(self._api.cuCtxSetLimit(self._set_aside_limit, amount))

    def flush_l2(self) -> None:
        self._api.cuCtxResetPersistingL2Cache()  # persisting lines survive a memset
        self.runtime.memsetAsync(self._l2_filler.ptr, 0, self.l2_bytes, 0)

    def fill_l2(self, written: float) -> None:
        self._api.cuCtxResetPersistingL2Cache()
        blocks = FILLINGS * self.l2_bytes // (FILL_BLOCK * FILL_BYTES)
        self.kernels.kernel("kernelrank_fill")(self._l2_filler.ptr, written, grid=blocks, block=FILL_BLOCK, stream=0)

    def differs(self, pairs: Iterable[tuple[Any, Any]]) -> bool:
        """It waits only once, which on a shared card is most of its time."""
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
        self._flags[RELEASED] = self._flags[TIMED_OUT] = 0
        try:
            if blocker_s:
                self._blocker(self._flags_address, int(blocker_s * 1e9), grid=1, block=1, stream=stream)
            self._record(self._start.ptr, stream)
            if fenced and self.can_fence:
                holding_lock("cuCtxWaitEvent", 2)(self._handle, self._start.ptr)
            run()
            if fenced and self.can_fence:
                holding_lock("cuCtxRecordEvent", 2)(self._handle, self._joined.ptr)
                holding_lock("cuStreamWaitEvent", 3)(stream, self._joined.ptr, 0)
            elif fenced:
                self.synchronise()
            self._record(self._stop.ptr, stream)
            if at_stop:
                at_stop()
        finally:
            self._flags[RELEASED] = 1
        self.synchronise()
        elapsed_ms = ctypes.c_float()
        holding_lock("cuEventElapsedTime", 3)(ctypes.addressof(elapsed_ms), self._start.ptr, self._stop.ptr)
        return elapsed_ms.value, bool(self._flags[TIMED_OUT])


@functools.cache
def context() -> Context:
    deadline = time.monotonic() + MPS_RECOVERY_S
    while True:
        try:
            return Context()
        except Exception as error:
            if usercode.is_out_of_memory(error):
                raise NoRoomError(f"The GPU has no memory left for another process ({error}).") from None
            if "MPS server is not ready" not in str(error) or time.monotonic() > deadline:
                raise MachineError(f"CUDA cannot be started on this GPU: {error}\nSee `kernelrank doctor`.") from None
            time.sleep(RETRY_S)
