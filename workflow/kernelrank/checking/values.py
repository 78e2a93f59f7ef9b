"""New values for an array of floats, in its own dtype and with its own layout."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelrank.checking.limits import Expected, chunks
from kernelrank.checking.tensors import Tensor, adopt
from kernelrank.device.devices import HOST
from kernelrank.support import dtypes
from kernelrank.support.dtypes import DType

# Up to this many elements, the host is done before a GPU's library has compiled its kernels.
HOST_ELEMENTS = 1 << 22
# Statistics of an array come from about this many of its elements. It is prime, so as not to keep to a column.
SAMPLED = 65521


def sampling(size: int) -> slice:
    return slice(None, None, size // SAMPLED | 1)


def on_host(tensor: Tensor, part: slice) -> Any:
    """A flat part, as NumPy's float64 or complex128."""
    return Tensor(tensor.device.to_host(tensor.data.reshape(-1)[part]), tensor.dtype).numbers()


def rounded(numbers: Any, dtype: DType) -> Tensor:
    """What is too large becomes the largest number. CuPy cannot round to every dtype."""
    tensor = adopt(numbers)
    if dtype.kind != "c":
        largest = float(dtypes.finfo(dtype).max)
        tensor = adopt(tensor.xp.where(tensor.xp.isinf(numbers), numbers, numbers.clip(-largest, largest)))
    if not dtypes.is_extended(dtype):
        return adopt(tensor.data.astype(dtype))
    if tensor.device is not HOST and (torch := sys.modules.get("torch")):
        return adopt(tensor.as_torch().to(getattr(torch, dtype.name)))
    return adopt(tensor.to(HOST).data.astype(dtype)).to(tensor.device)


def mapped(tensor: Tensor, function: Callable[[Any, Any], Any], dtype: DType | None = None) -> Tensor:
    """`function` gets the array library and a flat part in float64. What is not finite stays as it is."""
    source, wanted = tensor.to(HOST) if tensor.data.size <= HOST_ELEMENTS else tensor, dtype or tensor.dtype
    xp = source.xp
    flat = xp.empty(source.data.size, dtypes.storage(wanted))
    with np.errstate(all="ignore"):
        for part in chunks(flat.size):
            numbers = source.numbers(part)
            flat[part] = rounded(xp.where(xp.isfinite(numbers), function(xp, numbers), numbers), wanted).data
    layout = tensor.layout if wanted == tensor.dtype else None
    return Tensor(flat.reshape(tensor.data.shape), wanted, layout).to(tensor.device)


def patched(tensor: Tensor, *patches: tuple[slice, float]) -> Tensor:
    """With each of these flat parts set to one value."""
    flat = tensor.data.copy().reshape(-1)
    for part, value in patches:
        flat[part] = value if tensor.dtype.kind == "b" else rounded(np.array([value], float), tensor.dtype).data[0]
    return Tensor(flat.reshape(tensor.data.shape), tensor.dtype, tensor.layout)


def shaken(tensor: Tensor, share: float, seed: list[int], spread: float = 0.0, dtype: DType | None = None) -> Tensor:
    """With each element off by about this share of itself, plus `spread`."""
    rng = np.random.default_rng(seed)

    def shake(xp: Any, numbers: Any) -> Any:
        noise = xp.random.default_rng(int(rng.integers(1 << 31))).standard_normal(numbers.size)
        return numbers + noise * (share * abs(numbers) + spread)

    return mapped(tensor, shake, dtype)


def mean_square(tensor: Tensor, less: Tensor | None = None) -> float:
    """Of some of its finite elements, or of their differences from another's."""
    part = sampling(tensor.data.size)
    with np.errstate(all="ignore"):
        sizes = abs(on_host(tensor, part) - (on_host(less, part) if less else 0))
        return float(np.square(sizes[finite]).mean()) if (finite := np.isfinite(sizes)).any() else 0.0


def differ(tensor: Tensor, expected: Expected) -> bool:
    """By more than another order of summation explains. One whose length differs is left to the problem's check."""
    if tensor.data.size != expected.values.data.size or tensor.same_bytes(expected.values):
        return False
    share, part = expected.gross_share * dtypes.is_float(expected.dtype), slice(HOST_ELEMENTS)
    have, want = on_host(tensor, part), on_host(expected.values, part)
    with np.errstate(all="ignore"):
        return bool((abs(have - want) > share * (abs(want) + expected.scale)).any())


def step_of(dtype: DType) -> float:
    return float(dtypes.finfo(dtype).eps)
