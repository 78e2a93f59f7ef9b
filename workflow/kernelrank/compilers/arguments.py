"""Python's values to the bytes that compiled code declares, or to a refusal that says why not."""

import ctypes
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernelrank.formats.builds import Layout, Parameter
from kernelrank.support import dtypes
from kernelrank.support.errors import VariantError, unknown

# At build, stands for a value that only a run will have.
UNKNOWN = ...

Refuse = Callable[[str], VariantError]


@dataclasses.dataclass(frozen=True)
class DeviceArray:
    """One of kernelrank's own buffers. It is a single block of memory, in whatever order its elements lie."""

    address: int
    dtype: str
    nbytes: int


def converter(parameter: Parameter, owner: str = "the kernel") -> Callable[[Any], Any]:
    """A function that turns an argument into a NumPy scalar with the bytes that `parameter` declares, or refuses it."""
    element = dtypes.pointee(parameter.type)
    accepted = None if element is None else dtypes.accepted_by(element)

    def refuse(reason: str) -> VariantError:
        return VariantError("build_failed", f"{owner} declares `{parameter.type} {parameter.name or ''}`, {reason}")

    def pointer(value: Any) -> Any:
        if value is None:
            return np.uint64(0)
        address, dtype, contiguous = _describe_array(value)
        if address is None:
            raise refuse(f"but is given {_kind(value)}, which is no array on the GPU")
        if accepted and dtype not in accepted:
            raise refuse(f"but the array is {dtype}. Declare a pointer to that type, or void*.")
        if not contiguous:
            raise refuse("but the array is not contiguous")
        return np.uint64(address)

    def scalar(value: Any) -> Any:
        if parameter.type not in dtypes.SCALARS:
            raise refuse("which cannot be passed from here. Call it from a launcher, and name that with `function:`.")
        return _number(value, dtypes.resolve(dtypes.SCALARS[parameter.type]), refuse)

    def untyped(value: Any) -> Any:
        """PTX tells no pointer from an integer, nor signed from unsigned, and `.b32` nothing but a size."""
        bits = int(parameter.type[2:])
        if bits == 64 and not np.isscalar(value):
            return pointer(value)
        if isinstance(value, float | np.floating) and parameter.type[1] == "b" and bits > 8:
            return _number(value, np.dtype(f"float{bits}"), refuse)
        is_negative = isinstance(value, int | np.integer) and value < 0
        return _number(value, np.dtype(f"{'' if is_negative else 'u'}int{bits}"), refuse)

    def compound(value: Any) -> Any:
        assert parameter.layout
        if parameter.layout.enumerators is not None:
            return _enumerator(value, parameter.layout, refuse)
        return np.void(_packed(value, parameter, parameter.layout, refuse))

    if parameter.layout or parameter.type.startswith("."):
        return compound if parameter.layout else untyped
    return scalar if element is None else pointer


def size_bytes(parameter: Parameter) -> int:
    if parameter.layout:
        return parameter.layout.size_bytes
    return dtypes.resolve(dtypes.SCALARS.get(parameter.type, "uint64")).itemsize


def _kind(value: Any) -> str:
    return "an array" if isinstance(value, DeviceArray) else f"a {type(value).__name__}"


def _number(value: Any, dtype: dtypes.DType, refuse: Refuse) -> Any:
    if not np.isscalar(value) or isinstance(value, str | bytes | complex | np.void):
        raise refuse(f"but is given {_kind(value)}, which is no number")
    number: Any = value
    if dtype.kind in "iu":
        if not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max or number != int(number):
            raise refuse(f"which cannot hold {number}")
        return dtype.type(int(number))
    return np.array(number, dtype).view(dtypes.storage(dtype))[()]


def _enumerator(value: Any, layout: Layout, refuse: Refuse) -> Any:
    known = layout.enumerators or {}
    if isinstance(value, str):
        if value.rpartition("::")[2] not in known:
            raise refuse(f"but is given the {unknown('enumerator', value, known)}")
        value = known[value.rpartition("::")[2]]
    signed = isinstance(value, int | np.integer) and value < 0
    return _number(value, np.dtype(f"{'i' if signed else 'u'}{layout.size_bytes}"), refuse)


def _packed(value: Any, parameter: Parameter, layout: Layout, refuse: Refuse) -> bytes:
    raw = isinstance(value, bytes) or (isinstance(value, np.void) and not (value.dtype.names and layout.members))
    if raw:
        if len(bytes(value)) != layout.size_bytes:
            raise refuse(f"which has {layout.size_bytes} bytes, but is given {len(bytes(value))}")
        return bytes(value)
    members, values = layout.members, _items(value, parameter, layout, refuse)
    if layout.length is not None:  # as in C++, the rest of an array is zero
        stride = layout.size_bytes // max(layout.length, 1)
        members = [(index * stride, members[0][1]) for index in range(min(len(values), layout.length))]
    if len(values) != len(members):
        raise refuse(f"which takes {layout.length or len(members)} values, but is given {len(values)}")
    packed = bytearray(layout.size_bytes)
    for (offset, member), item in zip(members, values, strict=True):
        if item is not UNKNOWN:
            data = converter(member, f"`{parameter.type}`")(item).tobytes()
            packed[offset : offset + len(data)] = data
    return bytes(packed)


def _items(value: Any, parameter: Parameter, layout: Layout, refuse: Refuse) -> list[Any]:
    """The values of a struct's members or of an array's elements, in order."""
    names = [member.name for _, member in layout.members]
    if isinstance(value, np.void) and value.dtype.names:
        fields = {name: value[name] for name in value.dtype.names}
        value = fields if fields.keys() == set(names) else list(fields.values())
    elif dataclasses.is_dataclass(value) and not isinstance(value, DeviceArray):
        value = vars(value)
    if isinstance(value, Mapping):
        if value.keys() != set(names):
            raise refuse(f"whose members are {', '.join(map(str, names))}, but is given {', '.join(value)}")
        return [value[name] for name in names]
    if isinstance(value, complex | np.complexfloating):
        return [value.real, value.imag]
    items = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if parameter.type == "dim3":
        return items + [1] * (3 - len(items))
    if len(items) == 1 and items[0] is value and (layout.length or len(names)) != 1:
        raise refuse(f"which takes {layout.length or len(names)} values, but is given {_kind(value)}")
    return items


def _describe_array(value: Any) -> tuple[int | None, str, bool]:
    if isinstance(value, DeviceArray):
        return value.address, value.dtype, True
    if getattr(value, "is_cuda", False):
        return value.data_ptr(), str(value.dtype).removeprefix("torch."), value.is_contiguous()
    if hasattr(getattr(value, "data", None), "ptr"):
        return value.data.ptr, _dtype_name(value.dtype), value.flags.c_contiguous
    return None, "", False


@functools.cache
def _dtype_name(dtype: dtypes.DType) -> str:
    """NumPy works the name out anew each time, which would cost more than the launch."""
    return dtype.name


class Addresses:
    """The `void**` that CUDA's launches and a launcher's library take. It keeps the arguments' bytes alive."""

    # Of a tensor map, the most that any CUDA type asks for.
    ALIGNMENT = 128

    def __init__(self, values: list[Any]) -> None:
        """Each value is a NumPy scalar, or the address of one as an int."""
        self._kept = [value if isinstance(value, int) else self._aligned(value.tobytes()) for value in values]
        places = [each if isinstance(each, int) else each.ctypes.data for each in self._kept]
        self.array = (ctypes.c_void_p * len(places))(*places)

    def _aligned(self, data: bytes) -> Any:
        room = np.zeros(len(data) + self.ALIGNMENT, np.uint8)
        start = -room.ctypes.data % self.ALIGNMENT
        room[start : start + len(data)] = np.frombuffer(data, np.uint8)
        return room[start:]
