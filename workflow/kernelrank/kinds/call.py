"""The arguments and the reference of `api.bench`, as a problem."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from kernelrank.checking import returned, values
from kernelrank.checking.problem import CHECK_SEEDS, TIMING_SEED
from kernelrank.checking.tensors import Tensor, adopt, flat_inputs, is_array
from kernelrank.checking.workspace import NAN_BYTE, Buffer
from kernelrank.device import devices
from kernelrank.device.base import Device
from kernelrank.device.devices import HOST
from kernelrank.kinds.python import torch_settings
from kernelrank.support import dtypes, nesting, usercode
from kernelrank.support.errors import KernelrankError, VariantError

Function = Callable[..., Any]
RESULT = "result"
# These mean something else to a problem's functions.
RESERVED = (RESULT, "xp", "rng", "got", "expected")


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def device_of(value: Any) -> Device:
    return devices.of_torch(value) if _is_torch(value) else devices.holding(value)


def device_for(arguments: Sequence[Any]) -> Device:
    leaves = flat_inputs({"": list(arguments)})[0].values()
    return next((device for device in map(device_of, leaves) if device is not HOST), HOST)


def _names(function: Function, count: int) -> list[str]:
    """As the function names its parameters, where it does."""
    try:
        listed = inspect.signature(function).parameters.values()
        names = [each.name for each in listed if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    except (TypeError, ValueError):
        names = []
    names = ["" if name in RESERVED else name for name in names] + [""] * count
    return [name or f"argument{place + 1}" for place, name in enumerate(names[:count])]


class Call:
    """The arguments. Floats, and arrays on the side where the work is, become inputs. The rest are handed on."""

    def __init__(
        self, arguments: Sequence[Any], reference: Function, settings: torch_settings.State, check: Function | None
    ) -> None:
        self._reference, self._check, self._settings = reference, check, torch_settings.Settings(settings)
        self.device = device_for(arguments)
        self._arguments = dict(zip(_names(reference, len(arguments)), arguments, strict=True))
        self._flat, self._nests = flat_inputs(self._arguments, self._is_input)
        self._given = {name: adopt(value) for name, value in self._flat.items() if self._is_input(value)}
        self._scalars = {name: value for name, value in self._flat.items() if isinstance(value, float | np.floating)}
        if not self._given:
            raise KernelrankError("bench() needs the functions' arrays as its arguments, so that it can vary them.")
        inputs = self._draw(CHECK_SEEDS[1])
        copies = {name: self._laid_out(tensor) for name, tensor in inputs.items()}
        arrays = self._arrays(copies)
        self._settings.apply()
        try:
            result = reference(*self._assembled(arrays, self._scalars))
        except Exception as error:
            raise KernelrankError(f"bench(): the reference failed: {usercode.explain(error)[1]}") from error
        self._updated = [name for name, tensor in inputs.items() if not adopt(copies[name].data).same_bytes(tensor)]
        results, outlines = nesting.outputs({RESULT: result}, is_array)
        # An argument that it updates and returns is one output, which a variant need not return.
        same = {id(arrays[name]): name for name in self._updated}
        slots = {
            name: nesting.Slot(same.get(id(value), name))
            if is_array(value) or isinstance(value, (*returned.PYTHON_VALUES, np.generic))
            else None
            for name, value in results.items()
        }
        self._outline = nesting.filled(outlines[RESULT], slots)
        named = {name: value for name, value in results.items() if slots[name]} | self._given
        self._dtypes = {name: adopt(value).dtype for name, value in named.items()}
        if not nesting.slots(self._outline) and not self._updated:
            raise KernelrankError(
                "bench(): the reference returns no array and changes none, so nothing can be checked."
            )

    def _is_input(self, value: Any) -> bool:
        return is_array(value) and device_of(value) is self.device

    def _draw(self, seed: int) -> dict[str, Tensor]:
        """The first check and the timing get the caller's values. Other draws are scaled, to stay sorted or sparse."""
        rng, drawn = np.random.default_rng(seed), dict(self._given)
        for name, given in self._given.items():
            if seed not in (CHECK_SEEDS[0], TIMING_SEED) and dtypes.is_float(given.dtype):
                factor = rng.uniform(0.5, 0.95)
                drawn[name] = values.mapped(given, lambda _, numbers, factor=factor: numbers * factor)  # type: ignore[misc]
        return drawn

    def _laid_out(self, tensor: Tensor) -> Tensor:
        buffer = Buffer(tensor.data.shape, tensor.dtype, self.device, NAN_BYTE, 0, tensor.layout)
        buffer.tensor.data[...] = tensor.to(self.device).data
        return buffer.tensor

    def _arrays(self, inputs: Mapping[str, Tensor]) -> dict[str, Any]:
        return {
            name: inputs[name].as_torch().requires_grad_(given.requires_grad)
            if _is_torch(given)
            else inputs[name].typed()
            for name, given in self._flat.items()
            if name in self._given
        }

    def _assembled(self, arrays: Mapping[str, Any], scalars: Mapping[str, Any]) -> list[Any]:
        named = self._arguments | dict(scalars) | nesting.assembled(self._nests, arrays)
        return [named[name] for name in self._arguments]

    def arguments(self, inputs: Mapping[str, Tensor], scalars: Mapping[str, Any]) -> list[Any]:
        return self._assembled(self._arrays(inputs), scalars)

    def outputs(self, result: Any) -> dict[str, Any]:
        """By flat name."""
        wanted = [name for name in nesting.slots(self._outline) if name not in self._updated]
        rest = [item for _, item in nesting.items(self._outline) if set(nesting.slots(item)) & set(wanted)]
        for outline in (self._outline, rest, *rest[:1]):
            with contextlib.suppress(nesting.MismatchError):
                named = nesting.matched(outline, result, is_array)
                if named.keys() >= set(wanted):
                    return named
        if wanted:
            raise VariantError("wrong", f"it must return {nesting.sketch(self._outline)}, as the reference does")
        return {}

    @functools.cached_property
    def _probabilities(self) -> list[str]:
        """The arrays on a GPU that could be such, since they are never negative."""
        floats = [name for name, each in self._given.items() if each.data.size and dtypes.is_float(each.dtype)]
        in_torch = [name for name in floats if self.device is not HOST and _is_torch(self._flat[name])]
        return [name for name in in_torch if self._flat[name].detach().float().min() >= 0]

    def _guard(self, inputs: Mapping[str, Tensor]) -> contextlib.AbstractContextManager[object]:
        numbers = (inputs[name].as_torch().float() for name in self._probabilities)
        if not any(each.min() < 0 or each.max() > 1 or not each.all() for each in numbers):
            return contextlib.nullcontext()
        from kernelrank.checking.in_torch import HostFirst

        return HostFirst()

    def problem(self) -> ModuleType:
        def tensors(named: Mapping[str, Any]) -> dict[str, Tensor]:
            flat = flat_inputs(named)[0]
            return {name: self._laid_out(_like(given, flat[name])) for name, given in self._given.items()}

        def inputs(rng: Any) -> dict[str, Any]:
            return nesting.assembled(self._nests, self._draw(rng.bit_generator.seed_seq.entropy)) | self._scalars

        def reference(xp: Any, **named: Any) -> dict[str, Any]:
            self._settings.apply()
            own = tensors(named)
            arguments = self.arguments(own, {name: named[name] for name in self._scalars})
            with self._guard(own):
                outputs = self.outputs(self._reference(*arguments))
            return outputs | {name: Tensor(adopt(own[name].data).data, own[name].dtype) for name in self._updated}

        def check(xp: Any, got: dict[str, Any], expected: dict[str, Any], **named: Any) -> Any:
            assert self._check is not None
            arguments = self.arguments(tensors(named), {name: named[name] for name in self._scalars})
            sides = {"got": self._as_returned(got), "expected": self._as_returned(expected)}
            return usercode.bind(self._check, dict(zip(self._arguments, arguments, strict=True)) | sides)()

        module = ModuleType("the reference")
        vars(module).update({"inputs": inputs, "reference": reference} | ({"check": check} if self._check else {}))
        return module

    def _as_returned(self, outputs: dict[str, Any]) -> Any:
        """If the reference returns nothing, the arguments that it updates, by name."""
        in_torch = any(map(_is_torch, self._flat.values()))
        arrays = {
            name: Tensor(adopt(array).data, self._dtypes[name]).as_torch() if in_torch else array
            for name, array in outputs.items()
        }
        return (
            nesting.filled(self._outline, arrays)
            if nesting.slots(self._outline)
            else nesting.assembled(self._nests, arrays)
        )


def _like(model: Tensor, array: Any) -> Tensor:
    """`array`, which may be wider, with the model's dtype and layout."""
    tensor = adopt(array)
    if tensor.dtype.itemsize != model.dtype.itemsize:
        tensor = values.rounded(tensor.data, model.dtype)
    return Tensor(tensor.to(model.device).data, model.dtype, model.layout)
