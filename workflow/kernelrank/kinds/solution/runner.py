"""Calling a solution as its format's own harness would."""

import math
from pathlib import Path
from typing import Any

import torch

from kernelrank import suites
from kernelrank.checking import returned
from kernelrank.checking.runner import InProcessRunner, RunContext, Runner
from kernelrank.kinds.python import arrays, torch_settings
from kernelrank.kinds.solution import SOURCES_VARIABLE, SolutionVariant
from kernelrank.suites.adapter import copies
from kernelrank.support import dtypes
from kernelrank.support.errors import VariantError


def _is_nearly(value: Any, dtype: Any, shape: list[int]) -> bool:
    """Whether it has another dtype, or is one element in another shape. Any other shape is plainly wrong."""
    return bool(value.dtype != dtype if list(value.shape) == shape else value.numel() == math.prod(shape) == 1)


def _keeps_meaning(given: Any, wanted: Any) -> bool:
    """A conversion may round a float, but not cut off a fraction or wrap an integer, which would hide a mistake."""
    return bool(wanted.is_floating_point and not given.is_complex) or torch.promote_types(given, wanted) == wanted


class SolutionRunner(InProcessRunner):
    variant: SolutionVariant

    def __init__(self, variant: SolutionVariant, given: RunContext) -> None:
        super().__init__(variant, given)
        self._torch = arrays.of("torch", self.device)
        self._settings = torch_settings.of(variant.solution or variant.name)
        self._settings.apply()
        torch_settings.compile_for_each_size(variant)
        self._adapter = suites.adapted(variant.problem, variant.dialect, given.values, self.device.name)
        folder = Path(given.build.environment[SOURCES_VARIABLE])
        self._callee = self._adapter.callee(variant.solution, folder, variant.compiled)
        self._fills = bool(variant.dialect.workloads)  # only these formats hand over the outputs
        self._has_run = False
        self._converted: dict[str, Any] = {}  # the dtypes of the outputs that it returns in another
        self._left_out: dict[str, Any] = {}  # the reference's values of optional outputs that it does not return
        self.following(given)

    def following(self, given: RunContext) -> Runner:
        assert given.workspace is not None
        self.workspace = given.workspace
        buffers = {name: self.workspace.buffers[name] for name in self.asked_for()}
        self._names = self.workspace.case.named(
            {name: self._torch.array(each.tensor, False) for name, each in buffers.items()}
        )
        self._outputs = {spec.name: spec for spec in self.workspace.case.outputs}
        self._stand_in(set(self._left_out))
        self._call = self._callee(self._names)
        return self

    def asked_for(self) -> set[str]:
        return set(self.workspace.buffers if self._fills else self.workspace.case.inputs)

    def suspicions(self) -> list[str]:
        return self._adapter.suspicions(self.variant.solution) if self.variant.solution else []

    def restore(self) -> None:
        self.returned = None
        self._settings.apply()
        self.workspace.restore()
        self._call = self._callee(self._names)

    def _stand_in(self, left_out: set[str]) -> None:
        """Outside the clock. What the format does not ask for is thus not held against a solution."""
        expected = self._adapter.expected(copies(self._names)) if left_out else {}
        self._left_out = {name: expected[name] for name in left_out}

    def _review(self, result: dict[str, Any]) -> None:
        """At its first run, let the format decide on outputs that are missing, or of another dtype or shape."""
        self._stand_in(set(self._adapter.optional) - result.keys())
        if (result | self._left_out).keys() != self._outputs.keys():
            return
        for name, value in result.items():
            spec = self._outputs[name]
            dtype = getattr(torch, dtypes.torch_name(self.workspace.buffers[name].tensor.dtype))
            if type(value) in (int, float):
                form = "a number"
            elif isinstance(value, torch.Tensor) and _is_nearly(value, dtype, spec.shape):
                form = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
            else:
                continue
            if self._adapter.takes(result, self._names):
                if isinstance(value, torch.Tensor) and _keeps_meaning(value.dtype, dtype):
                    self._converted[name] = dtype
            elif not self.variant.tolerance:
                raise VariantError("wrong", f"{name}: returned {form}, expected {spec.dtype}{spec.shape}")

    def run(self) -> None:
        self.returned = result = self._call()
        if not result:
            return
        if not self._has_run:
            self._review(result)
            self._has_run = True
        if self._left_out or self._converted:
            converted = {name: result[name].to(dtype) for name, dtype in self._converted.items()}
            self.returned = self._left_out | result | converted
        if self.returned.keys() != self._outputs.keys():
            raise VariantError("wrong", f"it returns {len(result)} tensors, and the reference {len(self._outputs)}")
        if self.copies_result:
            self.returned = returned.finished(self.returned, self.workspace)
