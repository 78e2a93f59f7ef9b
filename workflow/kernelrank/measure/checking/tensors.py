"""Arrays on the host or the GPU, in any dtype, behind one small interface."""

import functools
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelrank.measure.gpu.device import device
from kernelrank.support import dtypes
from kernelrank.support.dtypes import DType


@dataclass(frozen=True)
class Tensor:
    """A contiguous NumPy or CuPy array. bfloat16 and fp8 lie in `data` as unsigned integers."""

    data: Any
    dtype: DType

    @property
    def on_gpu(self) -> bool:
        return not isinstance(self.data, np.ndarray)

    @property
    def xp(self) -> Any:
        return array_module(self.on_gpu)

    def to(self, gpu: bool) -> "Tensor":
        if gpu == self.on_gpu:
            return self
        return Tensor(device().cupy.asarray(self.data) if gpu else self.data.get(), self.dtype)

    def typed(self) -> Any:
        """A new view in the real dtype. CuPy has no fp8, so those stay bytes."""
        try:
            return self.data.view(self.dtype)
        except (TypeError, ValueError):
            return self.data.view()

    def as_torch(self) -> Any:
        import torch

        return torch.from_dlpack(self.data).view(getattr(torch, self.dtype.name))

    def numbers(self, part: slice = slice(None)) -> Any:
        """A flat part as float64 or complex128."""
        flat = self.data.reshape(-1)[part]
        if dtypes.is_extended(self.dtype):
            return self.xp.asarray(_values_by_bits(self.dtype))[flat]
        return flat.astype(np.complex128 if self.dtype.kind == "c" else np.float64, copy=False)

    def bytes(self) -> Any:
        return self.data.reshape(-1).view(np.uint8)

    def same_bytes(self, other: "Tensor") -> bool:
        """`other` must be on the same side."""
        if self.data.nbytes != other.data.nbytes or not self.data.nbytes:
            return bool(self.data.nbytes == other.data.nbytes)
        if self.on_gpu:
            return not device().differs(self.data, other.data)
        word = np.uint8 if self.data.nbytes % 8 else np.uint64
        return bool(np.array_equal(self.bytes().view(word), other.bytes().view(word)))


def array_module(gpu: bool) -> Any:
    return device().cupy if gpu else np


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, np.generic)


def adopt(value: Any) -> Tensor:
    """From a NumPy, CuPy or torch array, or a number."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        dtype = dtypes.resolve(str(value.dtype).removeprefix("torch."))
        value = value.detach().contiguous().view(getattr(torch, dtypes.storage(dtype).name))
        return Tensor(array_module(value.is_cuda).from_dlpack(value), dtype)
    xp = array_module(hasattr(value, "__cuda_array_interface__") or type(value).__module__.startswith("cupy"))
    array = xp.asarray(value, order="C")
    if array.dtype.kind in "OUS":
        raise TypeError(f"a {type(value).__name__} is no array of numbers")
    return Tensor(array.view(dtypes.storage(array.dtype)), array.dtype)


@functools.cache
def _values_by_bits(dtype: DType) -> Any:
    with np.errstate(invalid="ignore"):
        return np.arange(256**dtype.itemsize, dtype=dtypes.storage(dtype)).view(dtype).astype(np.float64)
