"""The problem's own reference, for inputs that no variant was checked on."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from kernelrank.dispatch import arrays, naming
from kernelrank.dispatch.calling import Named, mapped
from kernelrank.dispatch.table import Form, Output, Table
from kernelrank.support import nesting

DECLARED = ("shape", "dtype", "start")


class Reference:
    def __init__(self, table: Table, load: Callable[[], Any]) -> None:
        self._table, self._load = table, functools.cache(load)

    @functools.cached_property
    def _compiled(self) -> Any:
        return arrays.module("torch").compile(self._load().reference, dynamic=False)

    def size(self, inputs: Named, like: Form | None = None) -> Named:
        """Its numbers, as far as the inputs tell them. The others are those of `like`, or what all sizes share."""
        flat, forms = nesting.flattened(inputs, arrays.is_array), [like] if like else list(self._table.forms.values())
        size = {
            name: value
            for name, value in forms[0].size.items()
            if name not in self._table.axes and all(form.size[name] == value for form in forms)
        }
        for name, (array, axis) in ((name, place) for name, place in self._table.axes.items() if place):
            size |= {name: flat[array].shape[axis]} if axis < getattr(flat.get(array), "ndim", 0) else {}
        return size | {name: inputs[name] for name in forms[0].size if name in inputs}

    def _call(self, name: str, inputs: Named, size: Named, first: Any, compiled: bool = False) -> Any:
        """On copies of the inputs, as in the checks, and in the library that it is written for."""
        function = getattr(self._load(), name)
        device = arrays.device_of(first) if self._table.in_torch or naming.asked(function, ["xp"]) else "cpu"
        library = "torch" if self._table.in_torch else "cupy" if device == "cuda" else "numpy"
        names = naming.with_torch_dtypes(function, size) if self._table.in_torch else dict(size)
        names |= {"xp": arrays.module(library)} | (
            {"device": getattr(first, "device", device)} if self._table.in_torch else {}
        )
        for missing in naming.asked(function, next(iter(self._table.forms.values())).size.keys() - {*size, *inputs}):
            raise TypeError(
                f"{self._table.study}: these shapes do not tell {missing!r}. Pass it: run(..., {missing}=)."
            )

        def own(array: Any) -> Any:
            moved = arrays.converted(array, library, device)
            return moved if compiled or name != "reference" else arrays.copied(moved)

        names |= {each: mapped(inputs[each], own) for each in naming.asked(function, inputs)}
        return (self._compiled if compiled else function)(
            **{each: names[each] for each in naming.asked(function, names)}
        )

    def __call__(self, inputs: Named, form: Form | None = None, in_place: bool = True) -> tuple[Named, Named, Named]:
        """The outputs by flat name, their outlines, and how each starts. `form` is that of these inputs, if known."""
        if self._table.problem is None:
            raise ValueError(f"{self._table.study}: no variant here is for such inputs, and there is no reference")
        flat, size = nesting.flattened(inputs, arrays.is_array), form.size if form else self.size(inputs)
        first = next(value for value in flat.values() if arrays.is_array(value))
        caller, device = arrays.library_of(first) or "", arrays.device_of(first)
        may_change = any(each.start in flat for each in form.outputs.values()) if form else True
        with arrays.on_stream_of(caller, "torch" if self._table.in_torch else "cupy" if device == "cuda" else ""):
            result = self._call(
                "reference", inputs, size, first, bool(form and form.choice.compiled and not may_change)
            )
            declared = self._call("outputs", inputs, size, first) if hasattr(self._load(), "outputs") else {}
            outputs, results = nesting.outputs(result, arrays.is_array)
            starts = {}
            for name, value in outputs.items():
                fields = declared.get(name) or declared.get(nesting.root(name), {})
                fields = dict(fields if isinstance(fields, Mapping) else zip(DECLARED, fields, strict=False))
                start = fields.get("start", name if name in flat else "poison")
                starts[name] = start = start + name.removeprefix(nesting.root(name)) * (start in inputs.keys() - flat)
                value = value if arrays.is_array(value) else arrays.module("numpy").asarray(value)
                dtype = arrays.dtype_of(flat[start]) if start in flat else _name(fields.get("dtype", value.dtype))
                value = arrays.converted(arrays.cast(value, dtype), caller, device)
                outputs[name] = value = value.reshape(
                    flat[start].shape if start in flat else fields.get("shape", value.shape)
                )
                if start in flat and in_place and caller != "jax":
                    flat[start][...] = value
                    outputs[name] = flat[start]
        return outputs, results, starts

    def stretched(self, form: Form, inputs: Named) -> Form | None:
        """The reference runs once, to show which outputs these inputs have."""
        size = self.size(inputs, form)
        if size.keys() != form.size.keys():
            return None
        outputs, results, starts = self(inputs, Form(size, {}, {}, {}, {}), in_place=False)
        specs = {name: Output(tuple(each.shape), arrays.dtype_of(each), starts[name]) for name, each in outputs.items()}
        scalars = form.scalars | {name: size[name] for name in form.scalars.keys() & size.keys()}
        layouts = {
            name: arrays.layout_of(each)
            for name, each in nesting.flattened(inputs, arrays.is_array).items()
            if name in form.arrays
        }
        return dataclasses.replace(form, size=size, arrays=layouts, scalars=scalars, outputs=specs, results=results)


def _name(dtype: Any) -> str:
    is_named = isinstance(dtype, str) or type(dtype).__module__ == "torch"
    return str(dtype).removeprefix("torch.") if is_named else str(arrays.module("numpy").dtype(dtype).name)
