"""What a variant returns: which outputs it stands for, and whether it is plain memory that holds the result."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelrank.measure.checking.tensors import Tensor, adopt, array_module, is_array, is_on_gpu, view_at
from kernelrank.measure.checking.workspace import Workspace
from kernelrank.support import dtypes
from kernelrank.support.errors import VariantError

PYTHON_VALUES = (int, float, complex, bool, list, tuple)


def by_name(returned: Any, workspace: Workspace) -> dict[str, Any]:
    names = [spec.name for spec in workspace.case.outputs]
    if isinstance(returned, Mapping):
        for name in returned.keys() - set(names):
            raise VariantError("wrong", f"returned {name!r}, but the outputs are: {', '.join(names)}")
        return dict(returned)
    if isinstance(returned, tuple) and len(returned) == len(names):
        return dict(zip(names, returned, strict=True))
    if is_array(returned) or isinstance(returned, (*PYTHON_VALUES, np.generic)):
        if len(names) != 1:
            raise VariantError("wrong", f"must return a dict or a tuple of all its outputs: {', '.join(names)}")
        return {names[0]: returned}
    return {}


def is_plain_container(returned: Any) -> bool:
    """A mapping or a tuple of a class of its own may compute its items when they are asked for."""
    kind = type(returned)
    return not issubclass(kind, Mapping | tuple) or kind is dict or kind.__iter__ is tuple.__iter__


def in_memory(value: Any) -> Tensor | None:
    """A view of an array that is nothing but its memory. It runs no code of the variant's, and no other thread."""
    torch, cupy, kind = sys.modules.get("torch"), sys.modules.get("cupy"), type(value)
    if kind is np.ndarray or (cupy and kind is cupy.ndarray):
        return None if value.dtype.kind in "OUS" else Tensor(value.view(dtypes.storage(value.dtype)), value.dtype)
    if not (torch and kind in (torch.Tensor, torch.nn.Parameter)) or value.layout != torch.strided:
        return None
    if not value.is_cuda:
        return adopt(value)
    dtype, read = dtypes.resolve(value.dtype), torch.Tensor
    strides = tuple(step * dtype.itemsize for step in read.stride(value))
    return Tensor(view_at(read.data_ptr(value), tuple(value.shape), strides, dtypes.storage(dtype), value), dtype)


def is_finished(value: Any, workspace: Workspace) -> bool:
    """False for what only promises a result: a subclass, a broadcast, a view of an input, or work still on the GPU."""
    if type(value) in PYTHON_VALUES or isinstance(value, np.generic):
        return True
    tensor = in_memory(value)
    if tensor is None or (tensor.on_gpu and not workspace.gpu):
        return False
    data, written = tensor.data, {spec.start for spec in workspace.case.outputs} | workspace.snapshots.keys()
    written |= set(workspace.case.writable if data.flags.c_contiguous else ())
    inputs = [workspace.buffers[name].raw for name in workspace.case.inputs if name not in written]
    return not (
        (hasattr(value, "is_conj") and (value.is_conj() or value.is_neg()))
        or (data.size and any(length > 1 and not step for length, step in zip(data.shape, data.strides, strict=True)))
        or any(raw.on_gpu == tensor.on_gpu and 0 <= address(data) - address(raw.data) < raw.data.size for raw in inputs)
    )


def finished(returned: Any, workspace: Workspace) -> dict[str, Any]:
    """The outputs by name, with a copy in place of each that is not finished."""
    named = by_name(returned, workspace)
    return {
        name: value if is_finished(value, workspace) else _copy(value, workspace.gpu) for name, value in named.items()
    }


def _copy(value: Any, gpu: bool) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        plain = torch.empty(value.shape, dtype=value.dtype, device=value.device if gpu else "cpu")
        plain.copy_(value.detach().to_dense())
        return plain
    copy = array_module(is_on_gpu(value)).array(value, order="C")
    return copy.get() if is_on_gpu(copy) and not gpu else copy


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0] if isinstance(array, np.ndarray) else array.data.ptr)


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
