"""Arrays in an adapter's memory."""

import math
from dataclasses import dataclass
from typing import Any

from kernelrank.device.webgpu import adapter, queue
from kernelrank.support import dtypes
from kernelrank.support.errors import VariantError

# WebGPU copies and binds whole words.
WORD_BYTES = 4
USAGE = "STORAGE|UNIFORM|INDIRECT|COPY_SRC|COPY_DST"
FEWER_SIZES = "Leave that size out with `sizes:`."


def in_words(nbytes: int) -> int:
    return max(-(-nbytes // WORD_BYTES), 1) * WORD_BYTES


def require_within(limit: str, amount: int, said: str, remedy: str) -> None:
    """`limit` is one of WebGPU's names."""
    if amount > (most := queue().device.limits[limit]):
        raise VariantError("unavailable", f"{said}, and {adapter.title()}, allows {most:,} ({limit}). {remedy}")


def allocate(nbytes: int) -> Any:
    """A buffer of zeros."""
    require_within("max-buffer-size", nbytes, f"it needs a buffer of {nbytes:,} bytes", FEWER_SIZES)
    import wgpu

    try:
        return queue().device.create_buffer(size=in_words(nbytes), usage=USAGE)
    except wgpu.GPUOutOfMemoryError as error:
        raise MemoryError(str(error)) from None


@dataclass(frozen=True, eq=False)
class Array:
    """It begins at the start of wgpu's `buffer`, which may go on with a guard band."""

    buffer: Any
    shape: tuple[int, ...]
    dtype: dtypes.DType
    nbytes: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def binding(self) -> dict[str, Any]:
        """The `resource` of an entry in a bind group."""
        return {"buffer": self.buffer, "offset": 0, "size": in_words(self.nbytes)}


def zeros(shape: int | tuple[int, ...], dtype: Any = "float32") -> Array:
    shape, dtype = shape if isinstance(shape, tuple) else (shape,), dtypes.resolve(dtype)
    nbytes = math.prod(shape) * dtype.itemsize
    return Array(allocate(nbytes), shape, dtype, nbytes)
