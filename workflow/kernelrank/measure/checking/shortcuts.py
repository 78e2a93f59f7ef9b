"""The usual case of a comparison, in one pass on the GPU: real floats that are all finite and all within their limits.

In any other case these give None, and the general code, which takes some twenty passes, has the word.
"""

import math
from typing import Any

import numpy as np

from kernelrank.measure.checking.tensors import Tensor
from kernelrank.measure.gpu import kernels
from kernelrank.measure.gpu.device import device

# In the order of `Type` in shortcuts.cu.
TYPES = ("float64", "float32", "float16", "bfloat16")
BLOCK, WARP, BLOCKS_PER_MULTIPROCESSOR = 256, 32, 8
# A smaller sum of squares may have lost terms to underflow.
LEAST_SUM = 1e-250


def largest_error(got: Tensor, expected: Tensor, limits: tuple[float, float], moved: Any, scale: float) -> float | None:
    """`limits` are the relative and the absolute term. `moved` is a number, or a float64 for each element."""
    if not (_is_usual(got) and _is_usual(expected) and got.data.size == expected.data.size):
        return None
    relative, absolute = limits
    absolute, movement = (absolute + moved, None) if isinstance(moved, float) else (absolute, moved)
    arguments = (*_typed(got), *_typed(expected), got.data.size, relative, absolute, movement, scale)
    error = float(_by_warp("kernelrank_error", *arguments).max())
    return error if math.isfinite(error) else None


def root_mean_square(values: Tensor) -> float | None:
    if not _is_usual(values):
        return None
    with np.errstate(over="ignore"):
        total = float(_by_warp("kernelrank_squares", *_typed(values), values.data.size).sum())
    return math.sqrt(total / values.data.size) if LEAST_SUM < total < math.inf else None


def _is_usual(tensor: Tensor) -> bool:
    return bool(tensor.on_gpu and tensor.dtype.name in TYPES and tensor.data.flags.c_contiguous and tensor.data.size)


def _typed(tensor: Tensor) -> tuple[Any, int]:
    return tensor.data, TYPES.index(tensor.dtype.name)


def _by_warp(kernel: str, *arguments: Any) -> Any:
    blocks = device().multiprocessors * BLOCKS_PER_MULTIPROCESSOR
    results = device().cupy.empty(blocks * BLOCK // WARP, np.float64)
    kernels.load("shortcuts.cu").kernel(kernel)(*arguments, results, grid=blocks, block=BLOCK, stream=0)
    return results.get()
