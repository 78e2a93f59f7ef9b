"""Blocks of memory on the host or the GPU. A shared one, sent to another process, is the same memory there."""

import contextlib
import mmap
import os
import uuid
import weakref
from typing import Any

import numpy as np

from kernelrank.measure.checking.tensors import array_module, view_at
from kernelrank.measure.gpu import footprint
from kernelrank.measure.gpu.device import device
from kernelrank.support import units

# CUDA shares whole pages of this size, and two blocks on one page would be mapped together.
PAGE_BYTES = 2 << 20

# This process's mappings of other processes' blocks, by name, for as long as any array uses them.
_mappings: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()


class Block:
    def __init__(self, nbytes: int, gpu: bool, shared: bool = False) -> None:
        self.name, self.nbytes, self.gpu = uuid.uuid4().hex, nbytes, gpu
        self._handle: Any = None
        if not shared:
            self.bytes = array_module(gpu).empty(nbytes, np.uint8)
            return
        self.nbytes = (nbytes // PAGE_BYTES + 1) * PAGE_BYTES
        if gpu:
            footprint.make_room(self.nbytes)
            try:
                memory = device().cupy.cuda.Memory(self.nbytes)
            except device().runtime.CUDARuntimeError as error:
                raise MemoryError(f"a buffer needs {units.amount(self.nbytes, 'B')} ({error})") from None
            self._handle = device().share(memory.ptr)
        else:
            descriptor = os.memfd_create("kernelrank")
            weakref.finalize(self, os.close, descriptor)
            os.ftruncate(descriptor, self.nbytes)
            memory, self._handle = mmap.mmap(descriptor, self.nbytes), f"/proc/{os.getpid()}/fd/{descriptor}"
        self._view(memory)

    def _view(self, memory: Any) -> None:
        self.bytes = (
            view_at(memory.ptr, (self.nbytes,), None, np.dtype(np.uint8), memory)
            if self.gpu
            else np.frombuffer(memory, np.uint8)
        )

    def __getstate__(self) -> tuple[str, int, bool, Any]:
        return self.name, self.nbytes, self.gpu, self._handle

    def __setstate__(self, state: tuple[str, int, bool, Any]) -> None:
        self.name, self.nbytes, self.gpu, self._handle = state
        memory = _mappings.get(self.name)
        if memory is None:
            memory = _mappings[self.name] = _GpuMapping(self._handle) if self.gpu else _host_mapping(self._handle)
        self._view(memory)


class _GpuMapping:
    def __init__(self, handle: bytes) -> None:
        self.ptr = device().map_shared(handle)
        weakref.finalize(self, _unmap, self.ptr).atexit = False


def _unmap(address: int) -> None:
    with contextlib.suppress(RuntimeError):  # the context may be lost
        device().runtime.ipcCloseMemHandle(address)


def _host_mapping(path: str) -> mmap.mmap:
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def still_mapped() -> set[str]:
    """The blocks that their owner must not free."""
    return set(_mappings)


def can_share(gpu: bool) -> bool:
    if not hasattr(os, "memfd_create") or (gpu and not device().allows_processes):
        return False
    try:
        Block(1, gpu, shared=True)
    except (RuntimeError, OSError):
        return False
    return True
