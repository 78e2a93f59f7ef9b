"""What a variant returns: which outputs it stands for, and whether it is plain memory that holds the result."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelrank.checking.tensors import Tensor, adopt, is_array
from kernelrank.checking.workspace import Terms, Workspace
from kernelrank.device import devices
from kernelrank.device.base import Device
from kernelrank.device.devices import HOST
from kernelrank.support import dtypes, nesting
from kernelrank.support.errors import VariantError

PYTHON_VALUES = (int, float, complex, bool, list, tuple)


def by_name(returned: Any, terms: Terms, results: dict[str, Any] | None = None) -> dict[str, Any]:
    """By flat name. Outputs that are None, and those that are updated in place, may be left out."""
    if not (is_array(returned) or isinstance(returned, (Mapping, *PYTHON_VALUES, np.generic))):
        return {}
    results = results or terms.results or {spec.name: nesting.Slot(spec.name) for spec in terms.outputs}
    updated = {spec.name for spec in terms.outputs if spec.start in terms.inputs}
    try:
        return nesting.returned(returned, results, updated, is_array)
    except nesting.MismatchError as error:
        mismatch, names = error, ", ".join(results)
    unknown = returned.keys() - {*results, *nesting.slots(results)} if isinstance(returned, Mapping) else None
    if unknown:
        raise VariantError("wrong", f"returned {min(unknown, key=str)!r}, but the outputs are: {names}")
    if unknown is not None or len(results) == 1:
        raise VariantError("wrong", f"what it returns is built otherwise than the reference's: {mismatch}")
    raise VariantError("wrong", f"must return a dict or a tuple of all its outputs: {names}")


def is_plain_container(returned: Any) -> bool:
    """A container of a class of its own may compute its items when they are asked for."""
    kind = type(returned)
    if not issubclass(kind, Mapping | tuple | list):
        return True
    is_plain = kind in (dict, list) or kind.__iter__ is tuple.__iter__
    return is_plain and all(is_plain_container(item) for _, item in nesting.items(returned))


def in_memory(value: Any) -> Tensor | None:
    """A view of an array that is nothing but its memory. It runs no code of the variant's, and no other thread."""
    torch, kind = sys.modules.get("torch"), type(value)
    if any(device.is_plain(value) for device in devices.BY_NAME.values()):
        return None if value.dtype.kind in "OUS" else Tensor(value.view(dtypes.storage(value.dtype)), value.dtype)
    if not (torch and kind in (torch.Tensor, torch.nn.Parameter)) or value.layout != torch.strided:
        return None
    if (device := devices.of_torch(value)) is HOST:
        return adopt(value)
    dtype, read = dtypes.resolve(value.dtype), torch.Tensor
    strides = tuple(step * dtype.itemsize for step in read.stride(value))
    return Tensor(device.view(read.data_ptr(value), tuple(value.shape), strides, dtypes.storage(dtype), value), dtype)


def is_finished(value: Any, workspace: Workspace) -> bool:
    """False for what only promises a result: a subclass, a broadcast, a view of an input, or work still on the GPU."""
    if type(value) in PYTHON_VALUES or isinstance(value, np.generic):
        return True
    tensor = in_memory(value)
    if tensor is None or tensor.device not in (HOST, workspace.device):
        return False
    data, written = tensor.data, {spec.start for spec in workspace.case.outputs} | workspace.snapshots.keys()
    written |= set(workspace.case.writable if data.flags.c_contiguous else ())
    inputs = [workspace.buffers[name].raw for name in workspace.case.inputs if name not in written]
    return not (
        (hasattr(value, "is_conj") and (value.is_conj() or value.is_neg()))
        or (data.size and any(length > 1 and not step for length, step in zip(data.shape, data.strides, strict=True)))
        or any(raw.device is tensor.device and 0 <= tensor.address - raw.address < raw.data.size for raw in inputs)
    )


def finished(returned: Any, workspace: Workspace) -> dict[str, Any]:
    """The outputs by name, with a copy in place of each that is not finished."""
    named = by_name(returned, workspace.case)
    return {
        name: value if is_finished(value, workspace) else _copy(value, workspace.device)
        for name, value in named.items()
    }


def _copy(value: Any, device: Device) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        plain = torch.empty(value.shape, dtype=value.dtype, device="cpu" if device is HOST else value.device)
        plain.copy_(value.detach().to_dense())
        return plain
    copy = (holder := devices.holding(value)).xp.array(value, order="C")
    return holder.to_host(copy) if device is HOST else copy


def as_output(value: Any, name: str, model: Tensor) -> Tensor:
    """`value` as a tensor, if it has the model's shape and dtype."""
    tensor, shape, dtype = adopt(value), model.data.shape, model.dtype
    if type(value) in PYTHON_VALUES:  # Python's numbers have no width to hold against them
        same_kind = dtypes.is_float(dtype) or not dtypes.is_float(tensor.dtype)
        tensor = adopt(np.asarray(value, dtype)) if same_kind else tensor
    if not fits(tensor, model):
        got = f"{tensor.dtype.name}{list(tensor.data.shape)}"
        raise VariantError("wrong", f"{name}: returned {got}, expected {dtype.name}{list(shape)}")
    return tensor


def fits(tensor: Tensor, model: Tensor) -> bool:
    same_shape = tensor.data.shape == model.data.shape or tensor.data.size == math.prod(model.data.shape) == 1
    return same_shape and tensor.dtype == model.dtype
