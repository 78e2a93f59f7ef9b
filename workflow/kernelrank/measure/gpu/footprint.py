"""What a Python variant takes on the GPU: the memory that it allocates, and the kernels that it compiles."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import psutil

from kernelrank.formats.builds import Resources
from kernelrank.measure.gpu import kernels
from kernelrank.measure.gpu.device import device

# Allocating anew takes milliseconds, so pools keep their blocks while this share of the card is free,
# and while they keep less than this share of what is free.
MIN_FREE_SHARE, MAX_KEPT_SHARE = 0.3, 0.25


class Footprint:
    """Counts CuPy's and torch's allocators. Memory that a library takes from CUDA directly is not seen."""

    def __init__(self) -> None:
        self.peak_bytes = 0
        self.resources: list[Resources] = []
        self._cupy_live: dict[int, int] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        torch = sys.modules.get("torch")
        memory = torch.cuda if torch and torch.cuda.is_available() else None
        if memory:
            memory.init()
            memory.reset_peak_memory_stats()
        before = memory.memory_allocated() if memory else 0
        kernels.launched.clear()
        with self._cupy_hook(), _triton_kernels():
            yield
        self.peak_bytes += memory.max_memory_allocated() - before if memory else 0
        self.resources = [resources for resources in kernels.launched if not resources.kernel.startswith("kernelrank_")]

    def _cupy_hook(self) -> Any:
        def allocated(hook: Any, mem_ptr: int, mem_size: int, **_: Any) -> None:
            self._cupy_live[mem_ptr] = mem_size
            self.peak_bytes = max(self.peak_bytes, sum(self._cupy_live.values()))

        def freed(hook: Any, mem_ptr: int, **_: Any) -> None:
            self._cupy_live.pop(mem_ptr, None)

        methods = {"name": "kernelrank", "malloc_postprocess": allocated, "free_postprocess": freed}
        return type("Hook", (device().cupy.cuda.MemoryHook,), methods)()


def allocated_bytes() -> int:
    torch = sys.modules.get("torch")
    by_torch = torch.cuda.memory_allocated() if torch and torch.cuda.is_initialized() else 0
    return int(device().cupy.get_default_memory_pool().used_bytes() + by_torch)


@contextlib.contextmanager
def _triton_kernels() -> Iterator[None]:
    """Triton returns the compiled kernel from every launch, with its registers and spills."""
    jit = sys.modules.get("triton.runtime.jit")
    if jit is None:
        yield
        return
    original = jit.JITFunction.run

    def run(self: Any, *arguments: Any, **options: Any) -> Any:
        kernel = original(self, *arguments, **options)
        if registers := getattr(kernel, "n_regs", None):
            local_bytes = 4 * kernel.n_spills  # Triton counts local memory in words
            kernels.launched[Resources(kernel.name, registers, kernel.metadata.shared, local_bytes, local_bytes)] = None
        return kernel

    jit.JITFunction.run = run
    try:
        yield
    finally:
        jit.JITFunction.run = original


def is_short(gpu: bool, free_share: float = MIN_FREE_SHARE) -> bool:
    host = psutil.virtual_memory()
    free, total = device().runtime.memGetInfo() if gpu else (host.available, host.total)
    return bool(free < free_share * total)


def make_room(wanted_bytes: int = 0) -> None:
    """CuPy and torch, in each process, keep what they have freed. They give it back when another may need it."""
    free, total = device().runtime.memGetInfo()
    torch = sys.modules.get("torch")
    kept = device().cupy.get_default_memory_pool().free_bytes()
    kept += torch.cuda.memory_reserved() - torch.cuda.memory_allocated() if torch and torch.cuda.is_initialized() else 0
    if free - wanted_bytes < MIN_FREE_SHARE * total or kept > MAX_KEPT_SHARE * free:
        give_back()


def give_back() -> None:
    device().cupy.get_default_memory_pool().free_all_blocks()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
