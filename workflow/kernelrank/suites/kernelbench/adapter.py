"""Running KernelBench's models as its own harness does: built from one seed on the CPU, in training mode."""

import ast
import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from kernelrank.suites.adapter import Adapter, Callee, Named, compiled_if, in_chunks, numbered
from kernelrank.suites.kernelbench import constants
from kernelrank.support import files, usercode
from kernelrank.support.errors import VariantError, unknown

WEIGHTS_SEED = 42
# The one word of a size that is no global of the problem's, and what it is by default.
PRECISION, DEFAULT_PRECISION = "dtype", "float32"
# KernelBench's absolute and relative tolerance.
TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}


def _tree(path: str) -> ast.Module:
    return ast.parse(files.read_text(path), os.path.abspath(path))


class KernelBench(Adapter):
    @property
    def _precision(self) -> str:
        if (word := str(self.size.get(PRECISION, DEFAULT_PRECISION))) not in TOLERANCES:
            raise ValueError(unknown(PRECISION, word, TOLERANCES))
        return word

    @functools.cached_property
    def _module(self) -> ModuleType:
        tree, values = _tree(self.problem), {name: value for name, value in self.size.items() if name != PRECISION}
        try:
            tree = constants.overridden(tree, values)
        except KeyError as error:
            raise ValueError(
                f"a size names one of its globals: {unknown('global', error.args[0], constants.sizes(tree))}"
            ) from None
        return usercode.run_file(self.problem, tree)

    def _placed(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(self.device, getattr(torch, self._precision) if value.is_floating_point() else value.dtype)

    @functools.cached_property
    def _parameters(self) -> list[str]:
        """Inputs are named as `Model.forward` names them."""
        listed = list(inspect.signature(self._module.Model.forward).parameters.values())[1:]
        return [
            each.name + "_" * each.name.startswith("out") for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD
        ]

    def _names(self, count: int) -> list[str]:
        return [*self._parameters, *(f"in{number + 1}" for number in range(len(self._parameters), count))][:count]

    def inputs(self, seed: int) -> Named:
        values = [self._placed(value) for value in self._module.get_inputs()]
        return dict(zip(self._names(len(values)), values, strict=True))

    def _built(self, model_class: Any, compiled: bool = False) -> Callee:
        torch.manual_seed(WEIGHTS_SEED)
        arguments = [self._placed(value) for value in self._module.get_init_inputs()]
        with torch.no_grad():
            torch.manual_seed(WEIGHTS_SEED)
            model = model_class(*arguments).to(device=self.device, dtype=getattr(torch, self._precision))
        rewind, forward = _rewinder(model), torch.no_grad()(compiled_if(compiled, model))

        def bind(names: Named) -> Callable[[], Named]:
            rewind()
            values = [names[name] for name in self._names(len(names)) if name in names]
            return lambda: numbered(forward(*values))

        return bind

    def reference(self, compiled: bool) -> Callee:
        return self._built(self._module.Model, compiled)

    def solution(self, path: str, folder: Path) -> Callee:
        """It sees the problem's names, and its own copies of the problem's sizes change with those."""
        if os.path.samefile(path, self.problem):
            return self.reference(compiled=False)
        tree, usual = _tree(path), constants.sizes(_tree(self.problem))
        copied = {
            name: self.size[name]
            for name, value in constants.sizes(tree).items()
            if name in self.size and usual.get(name) == value
        }
        shared = {name: value for name, value in vars(self._module).items() if not name.startswith("__")}
        module = usercode.run_file(path, constants.overridden(tree, copied), shared)
        if not hasattr(module, "ModelNew"):
            raise VariantError("build_failed", f"{path} must define ModelNew")
        return self._built(module.ModelNew)

    def objection(self, got: Named, expected: Named, inputs: Named) -> str | None:
        limit = TOLERANCES[self._precision]
        for name in expected:
            for have, want in in_chunks(got[name], expected[name]):
                if not torch.allclose(want, have, rtol=limit, atol=limit):
                    distance = float((have.double() - want.double()).abs().max())
                    return f"{name} is off by {distance:.2g}, beyond rtol = atol = {limit:g}."
        return None


def _rewinder(model: Any) -> Callable[[], None]:
    """Puts back what a forward pass changes: running statistics, and a hidden state."""
    buffers = list(model.buffers())
    starts = [buffer.clone() for buffer in buffers]
    states = {name: value.clone() for name, value in vars(model).items() if isinstance(value, torch.Tensor)}

    def rewind() -> None:
        for name, start in states.items():  # the first run may have moved it to the GPU
            states[name] = start.to(getattr(model, name).device)
            setattr(model, name, states[name].clone())
        if buffers:
            torch._foreach_copy_(buffers, starts)

    return rewind


ADAPTER = KernelBench
