"""The memory that CuPy's and torch's allocators hold. What a library takes from CUDA directly is not seen."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from kernelrank.device.base import Footprint
from kernelrank.device.cuda import kernels
from kernelrank.device.cuda.context import context

# Allocating anew takes milliseconds, so pools keep their blocks while this share of the card is free,
# and while they keep less than this share of what is free.
MIN_FREE_SHARE, MAX_KEPT_SHARE = 0.3, 0.25


@contextlib.contextmanager
def watching(used: Footprint) -> Iterator[Footprint]:
    torch = sys.modules.get("torch")
    memory = torch.cuda if torch and torch.cuda.is_available() else None
    if memory:
        memory.init()
        memory.reset_peak_memory_stats()
    before = memory.memory_allocated() if memory else 0
    kernels.launched.clear()
    with _cupy_hook(used), _triton_kernels():
        yield used
    used.peak_bytes += memory.max_memory_allocated() - before if memory else 0
    used.resources = [resources for resources in kernels.launched if not resources.kernel.startswith("kernelrank_")]


def _cupy_hook(used: Footprint) -> Any:
    live: dict[int, int] = {}

    def allocated(hook: Any, mem_ptr: int, mem_size: int, **_: Any) -> None:
        live[mem_ptr] = mem_size
        used.peak_bytes = max(used.peak_bytes, sum(live.values()))

    def freed(hook: Any, mem_ptr: int, **_: Any) -> None:
        live.pop(mem_ptr, None)

    methods = {"name": "kernelrank", "malloc_postprocess": allocated, "free_postprocess": freed}
    return type("Hook", (context().cupy.cuda.MemoryHook,), methods)()


def _triton_kernels() -> contextlib.AbstractContextManager[None]:
    if "triton" not in sys.modules:
        return contextlib.nullcontext()
    from kernelrank.device.cuda import in_triton

    return in_triton.noting_launches()


def of_torch() -> Any:
    """`torch.cuda`, if this process has used it."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def allocated_bytes() -> int:
    torch = of_torch()
    return int(context().cupy.get_default_memory_pool().used_bytes() + (torch.memory_allocated() if torch else 0))


def make_room(wanted_bytes: int = 0) -> None:
    """CuPy and torch, in each process, keep what they have freed. They give it back when another may need it."""
    (free, total), torch = context().runtime.memGetInfo(), of_torch()
    kept = context().cupy.get_default_memory_pool().free_bytes()
    kept += torch.memory_reserved() - torch.memory_allocated() if torch else 0
    if free - wanted_bytes < MIN_FREE_SHARE * total or kept > MAX_KEPT_SHARE * free:
        give_back()


def give_back() -> None:
    context().cupy.get_default_memory_pool().free_all_blocks()
    if torch := of_torch():
        torch.empty_cache()
