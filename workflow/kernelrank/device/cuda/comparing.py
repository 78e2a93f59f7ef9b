"""The usual case of a comparison in one pass, where the general code takes some twenty."""

import math
from typing import Any

import numpy as np

from kernelrank.device.base import Array, Census
from kernelrank.device.cuda import kernels
from kernelrank.device.cuda.context import context
from kernelrank.support.dtypes import DType

# In the order of `Type` in comparing.cu.
TYPES = ("float64", "float32", "float16", "bfloat16")
BLOCK, WARP, BLOCKS_PER_MULTIPROCESSOR = 256, 32, 8
# A smaller sum of squares may have lost terms to underflow.
LEAST_SUM = 1e-250


def largest_error(
    got: Array, expected: Array, dtypes: tuple[DType, DType], limits: tuple[float, float, Any], scale: float
) -> float | None:
    if not (_is_usual(got, dtypes[0]) and _is_usual(expected, dtypes[1]) and got.size == expected.size):
        return None
    relative, absolute, moved = limits
    movement, kind = moved if isinstance(moved, tuple) else (None, dtypes[0])
    absolute += moved if movement is None else 0.0
    arrays = (got, TYPES.index(dtypes[0].name), expected, TYPES.index(dtypes[1].name), movement, TYPES.index(kind.name))
    error = float(_by_warp("kernelrank_error", *arrays, got.size, relative, absolute, scale).max())
    return error if math.isfinite(error) else None


def root_mean_square(array: Array, dtype: DType) -> float | None:
    if not _is_usual(array, dtype):
        return None
    with np.errstate(over="ignore"):
        total = float(_by_warp("kernelrank_squares", array, TYPES.index(dtype.name), array.size).sum())
    return math.sqrt(total / array.size) if LEAST_SUM < total < math.inf else None


def census(mask: Array) -> Census:
    """CuPy would take ten seconds to compile each of `any`, `all` and `argmax`."""
    found = context().cupy.asarray(np.array([0, mask.size, 0], np.uint64))
    kernel = kernels.load("comparing.cu").kernel("kernelrank_census")
    kernel(mask, mask.size, found, grid=context().multiprocessors, block=4 * BLOCK, stream=0)
    return Census(*found.get().tolist())


def _is_usual(array: Array, dtype: DType) -> bool:
    return bool(dtype.name in TYPES and array.flags.c_contiguous and array.size)


def _by_warp(kernel: str, *arguments: Any) -> Any:
    blocks = context().multiprocessors * BLOCKS_PER_MULTIPROCESSOR
    results = context().cupy.empty(blocks * BLOCK // WARP, np.float64)
    kernels.load("comparing.cu").kernel(kernel)(*arguments, results, grid=blocks, block=BLOCK, stream=0)
    return results.get()
