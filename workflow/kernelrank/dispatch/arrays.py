"""The arrays of NumPy, CuPy, torch and JAX, and the way from one library to another. Only those in use are imported."""

import contextlib
import importlib
import math
import sys
from collections.abc import Iterator
from typing import Any

from kernelrank.dispatch.table import Layout

ARRAYS = (("torch", "Tensor"), ("numpy", "ndarray"), ("cupy", "ndarray"), ("jax", "Array"))

_libraries: dict[type, str | None] = {}


def module(library: str) -> Any:
    return sys.modules.get(library) or importlib.import_module(library)


def library_of(value: Any) -> str | None:
    """None for what is no array."""
    if (kind := type(value)) not in _libraries:
        found = (each for each, name in ARRAYS if isinstance(value, getattr(sys.modules.get(each), name, ())))
        _libraries[kind] = next(found, None)
    return _libraries[kind]


def is_array(value: Any) -> bool:
    return library_of(value) is not None


def device_of(array: Any) -> str:
    library = library_of(array)
    if library == "torch":
        return str(array.device.type)
    return "cuda" if library == "cupy" or (library == "jax" and array.device.platform == "gpu") else "cpu"


def dtype_of(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def layout(shape: tuple[int, ...], dtype: str, strides: tuple[int, ...] | None = None) -> Layout:
    """With no strides, contiguous."""
    if strides is None or 0 in shape:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Layout(shape, dtype, tuple(step * (length > 1) for length, step in zip(shape, strides, strict=True)))


def layout_of(array: Any) -> Layout:
    library, strides = library_of(array), None
    if library == "torch":
        strides = tuple(map(int, array.stride()))
    elif library != "jax":
        strides = tuple(step // array.itemsize for step in array.strides)
    return layout(tuple(map(int, array.shape)), dtype_of(array), strides)


def address(array: Any) -> int:
    library = library_of(array)
    if library == "jax":
        return int(array.unsafe_buffer_pointer())
    return int(array.data_ptr() if library == "torch" else array.data.ptr if library == "cupy" else array.ctypes.data)


def dtype_in(library: str, name: str) -> Any:
    if library == "torch":
        return getattr(module("torch"), name)
    return getattr(module("ml_dtypes"), name) if name.startswith(("bfloat", "float8")) else module("numpy").dtype(name)


def converted(array: Any, library: str, device: str) -> Any:
    """The same memory where that can be, and else a copy."""
    source = library_of(array)
    if source is None or (source == library and device_of(array) == device):
        return array
    name, bits = dtype_of(array), f"int{8 * array.dtype.itemsize}"
    is_extended = name.startswith(("bfloat", "float8"))  # DLPack does not take these everywhere
    plain = array.detach() if source == "torch" else array
    plain = plain.view(dtype_in(source, bits)) if is_extended else plain
    plain = module("cupy").from_dlpack(plain) if device_of(array) == "cuda" else module("numpy").asarray(plain)
    if device_of(array) != device:
        plain = module("cupy").asarray(plain) if device == "cuda" else plain.get()
    if library == "torch":
        plain = module("torch").from_dlpack(plain) if device == "cuda" else module("torch").asarray(plain)
    elif library == "jax":
        plain = module("jax.numpy").from_dlpack(plain) if device == "cuda" else module("jax.numpy").array(plain)
    return plain.view(dtype_in(library, name)) if is_extended else plain


def made(like: Any, shape: tuple[int, ...], dtype: str, zeroed: bool) -> Any:
    """A new array of the library and on the device of another."""
    library = library_of(like) or "numpy"
    if library == "torch":
        return (like.new_zeros if zeroed else like.new_empty)(shape, dtype=dtype_in(library, dtype))
    xp = module("jax.numpy" if library == "jax" else library)
    return (xp.zeros if zeroed else xp.empty)(shape, dtype_in(library, dtype))


def copied(array: Any) -> Any:
    return array.clone() if library_of(array) == "torch" else array.copy(order="K")


def version(array: Any) -> int | None:
    """It grows with each change in place. Only torch counts those, and not for what is made in inference mode."""
    return int(array._version) if library_of(array) == "torch" and not array.is_inference() else None


def cast(array: Any, dtype: str) -> Any:
    library = library_of(array) or "numpy"
    if dtype_of(array) == dtype:
        return array
    return array.to(dtype_in(library, dtype)) if library == "torch" else array.astype(dtype_in(library, dtype))


@contextlib.contextmanager
def on_stream_of(caller: str, library: str) -> Iterator[None]:
    """A block that makes one GPU library launch on the current stream of the other."""
    with contextlib.ExitStack() as stack:
        if (caller, library) == ("torch", "cupy"):
            cupy, stream = module("cupy").cuda, module("torch").cuda.current_stream().cuda_stream
            stack.enter_context(cupy.ExternalStream(stream) if stream else cupy.Stream.null)
            stack.enter_context(cupy.using_allocator(_from_torch))
        elif (caller, library) == ("cupy", "torch"):
            torch, stream = module("torch").cuda, module("cupy").cuda.get_current_stream().ptr
            stack.enter_context(torch.stream(torch.ExternalStream(stream) if stream else torch.default_stream()))
        yield


def _from_torch(nbytes: int) -> Any:
    """A graph of torch's keeps only torch's memory alive."""
    torch, cupy = module("torch"), module("cupy").cuda
    block = torch.empty(nbytes, dtype=torch.uint8, device="cuda")
    return cupy.MemoryPointer(cupy.UnownedMemory(block.data_ptr(), nbytes, block, block.device.index), 0)
