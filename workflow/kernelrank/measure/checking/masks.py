"""Counting the true elements of an array. CuPy would take ten seconds to compile each of `any`, `all` and `argmax`."""

from typing import Any, NamedTuple

import numpy as np

from kernelrank.measure.gpu import kernels
from kernelrank.measure.gpu.device import device

BLOCK = 1024


class Census(NamedTuple):
    total: int
    first: int = 0  # both only where there are any
    last: int = 0


def census(mask: Any) -> Census:
    """How many of a flat, contiguous array of bools are true, and which are the first and the last."""
    if isinstance(mask, np.ndarray):
        total = int(np.count_nonzero(mask))
        return Census(total, int(mask.argmax()), mask.size - 1 - int(mask[::-1].argmax())) if total else Census(0)
    found = device().cupy.asarray(np.array([0, mask.size, 0], np.uint64))
    kernel = kernels.load("shortcuts.cu").kernel("kernelrank_census")
    kernel(mask, mask.size, found, grid=device().multiprocessors, block=BLOCK, stream=0)
    return Census(*found.get().tolist())


def count(mask: Any) -> int:
    return census(mask).total
