"""One call of a site: what goes in, and what comes out or is changed."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from kernelrank.dispatch import arrays
from kernelrank.dispatch.choosing import scalar
from kernelrank.dispatch.table import Form, Output
from kernelrank.models.model import RESULT, Named, objects_in, outlined, stripped, tensors_in
from kernelrank.support import nesting


@dataclasses.dataclass(frozen=True)
class Exchange:
    form: Form
    returns: Any  # the outline of its result, with the classes that it has and the inputs' objects in it

    @property
    def result_name(self) -> str:
        return next(iter(self.form.results))

    @property
    def changed(self) -> list[str]:
        return [name for name, each in self.form.outputs.items() if each.start == name]


def signature(named: Named) -> tuple[Named, Named]:
    """The layouts of its tensors, and its other values. Calls that agree in these are of one size."""
    flat = nesting.flattened(named, torch.is_tensor)
    layouts = {name: arrays.layout_of(each) for name, each in flat.items() if torch.is_tensor(each)}
    return layouts, {name: scalar(each) for name, each in flat.items() if name not in layouts}


def dimensions(layouts: Named) -> dict[str, int]:
    """As a size's numbers: `x_0` is the length of x's first axis."""
    plain = {name: each.shape for name, each in layouts.items() if name.isidentifier()}
    return {f"{name}_{axis}": length for name, shape in plain.items() for axis, length in enumerate(shape)}


def observed(call: Callable[[], Any], named: Named) -> tuple[Any, Exchange]:
    """Make the call, whose values these are, and return its result with what it did."""
    (layouts, scalars), tensors = signature(named), tensors_in(named)
    before = {name: (arrays.version(t), t.detach().clone()) for name, t in tensors.items() if not _is_weight(t)}
    result = call()
    changed = [
        name
        for name, (version, values) in before.items()
        if arrays.version(tensors[name]) != version or not torch.equal(_bits(values), _bits(tensors[name]))
    ]
    name, leaves = RESULT if RESULT not in named else "result", dict[str, Any]()
    whole = stripped(result, objects_in(named), nesting.Slot)
    returns = outlined(name, whole, leaves)
    outputs = {key: Output(tuple(each.shape), arrays.dtype_of(each)) for key, each in leaves.items()}
    outputs |= {key: Output(layouts[key].shape, layouts[key].dtype, key) for key in changed}
    results = {name: _only(returns, leaves)} | {key: nesting.Slot(key) for key in changed}
    upstream = tuple(key for key, each in leaves.items() if each.requires_grad)
    return result, Exchange(
        Form(dict(dimensions(layouts)), layouts, scalars, outputs, results, upstream=upstream), returns
    )


def _is_weight(tensor: Any) -> bool:
    return isinstance(tensor, torch.nn.Parameter)


def _bits(tensor: Any) -> Any:
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8)


def _only(outline: Any, leaves: Named) -> Any:
    if not leaves.keys() & set(nesting.slots(outline)):
        return None
    return nesting.plain(nesting.mapped_items(outline, lambda item: _only(item, leaves)))
