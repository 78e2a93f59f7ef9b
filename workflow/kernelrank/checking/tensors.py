"""Arrays on any device, in any dtype, behind one small interface."""

import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelrank.device import devices
from kernelrank.device.base import Device
from kernelrank.support import dtypes, nesting
from kernelrank.support.dtypes import DType
from kernelrank.support.errors import VariantError


@dataclass(frozen=True)
class Tensor:
    """An array of a device's library. bfloat16 and fp8 lie in `data` as unsigned integers."""

    data: Any
    dtype: DType
    layout: tuple[int, ...] | None = None  # the strides in bytes that it came with, where `data` has others

    @property
    def device(self) -> Device:
        return devices.holding(self.data)

    @property
    def xp(self) -> Any:
        return self.device.xp

    @property
    def address(self) -> int:
        return self.device.address(self.data)

    def to(self, device: Device) -> "Tensor":
        if device is self.device:
            return self
        return Tensor(device.xp.asarray(self.device.to_host(self.data)), self.dtype, self.layout)

    def copy(self) -> "Tensor":
        return Tensor(self.data.copy(), self.dtype)

    def typed(self) -> Any:
        """A new view in the real dtype. One that the library lacks, such as fp8, stays bytes."""
        try:
            return self.data.view(self.dtype)
        except (TypeError, ValueError):
            return self.data.view()

    def as_torch(self) -> Any:
        import torch

        if any(stride < 0 for stride in self.data.strides):
            raise VariantError("unavailable", "an input has negative strides, which torch's tensors cannot have")
        return torch.from_dlpack(self.data).view(getattr(torch, dtypes.torch_name(self.dtype)))

    def numbers(self, part: slice = slice(None)) -> Any:
        """A flat part as float64 or complex128."""
        flat = self.data.reshape(-1)[part]
        if dtypes.is_extended(self.dtype):
            return self.xp.asarray(_values_by_bits(self.dtype))[flat]
        return flat.astype(np.complex128 if self.dtype.kind == "c" else np.float64, copy=False)

    def bytes(self) -> Any:
        return self.xp.ascontiguousarray(self.data).reshape(-1).view(np.uint8)

    def same_bytes(self, other: "Tensor") -> bool:
        """Both must be contiguous, and on one device."""
        if self.data.nbytes != other.data.nbytes or not self.data.nbytes:
            return bool(self.data.nbytes == other.data.nbytes)
        return not self.device.differs([(self.data, other.data)])


def is_array(value: Any) -> bool:
    shaped = isinstance(value, Tensor) or (hasattr(value, "shape") and hasattr(value, "dtype"))
    return shaped and not isinstance(value, np.generic)


def adopt(value: Any) -> Tensor:
    """A contiguous tensor from an array of any library, or a number."""
    if isinstance(value, Tensor):
        return value
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        dtype = dtypes.resolve(value.dtype)
        layout = None if value.is_contiguous() else tuple(step * dtype.itemsize for step in value.stride())
        value = (
            value.detach()
            .to_dense()
            .resolve_conj()
            .resolve_neg()
            .contiguous()
            .view(getattr(torch, dtypes.storage(dtype).name))
        )
        return Tensor(devices.of_torch(value).xp.from_dlpack(value), dtype, layout)
    xp = devices.holding(value).xp
    array = xp.asarray(value)
    if array.dtype.kind in "OUS":
        raise TypeError(f"a {type(value).__name__} is no array of numbers")
    layout = None if array.flags.c_contiguous else tuple(array.strides)
    return Tensor(xp.asarray(array, order="C").view(dtypes.storage(array.dtype)), array.dtype, layout)


def flat_inputs(values: Mapping[str, Any], is_input: nesting.Test = is_array) -> tuple[nesting.Named, nesting.Named]:
    """All values with the arrays inside containers taken out, and the outlines of those containers."""
    flat: nesting.Named = {}
    outlines = {}
    for name, value in values.items():
        if nesting.holds(value, is_input):
            outlines[name] = nesting.split(name, value, lambda each: nesting.holds(each, is_input), is_input, flat)
        else:
            flat[name] = value
    return flat, outlines


@functools.cache
def _values_by_bits(dtype: DType) -> Any:
    with np.errstate(invalid="ignore"):
        return np.arange(256**dtype.itemsize, dtype=dtypes.storage(dtype)).view(dtype).astype(np.float64)


def count(mask: Any) -> int:
    """Of the true elements of a flat, contiguous array."""
    return devices.holding(mask).census(mask).total
