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

from kernelrank.checking.callers import VARIED
from kernelrank.suites.adapter import SAME_SEED, Adapter, Callee, Named, compiled_if, in_chunks, numbered
from kernelrank.suites.kernelbench import constants, parameters
from kernelrank.support import files, usercode
from kernelrank.support.errors import VariantError, unknown

WEIGHTS_SEED = 42
# The words of a size that are no globals of the problem's, with their choices. The first is the default.
WORDS = {"dtype": ("float32", "float16", "bfloat16"), "integers": ("cast", "kept")}
# KernelBench's absolute and relative tolerance.
TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}
OWN_WEIGHTS = (
    "Its weights differ from the reference's: {}. Both models are built from one seed, so make the same layers in the "
    "same order, and let them initialise themselves."
)


def _tree(path: str) -> ast.Module:
    return ast.parse(files.read_text(path), os.path.abspath(path))


def _is_whole(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not (value.is_floating_point() or value.is_complex())


class KernelBench(Adapter):
    def _word(self, name: str) -> str:
        if (word := str(self.size.get(name, WORDS[name][0]))) not in WORDS[name]:
            raise ValueError(unknown(name, word, WORDS[name]))
        return word

    @property
    def _dtype(self) -> Any:
        return getattr(torch, self._word("dtype"))

    @functools.cached_property
    def _module(self) -> ModuleType:
        tree, values = _tree(self.problem), {name: value for name, value in self.size.items() if name not in WORDS}
        try:
            tree = constants.overridden(tree, values)
        except KeyError as error:
            raise ValueError(
                f"a size names one of its globals: {unknown('global', error.args[0], constants.sizes(tree))}"
            ) from None
        return usercode.run_file(self.problem, tree)

    def _placed(self, value: Any, cast: bool = False) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(self.device, self._dtype if value.is_floating_point() or (cast and _is_whole(value)) else None)

    @functools.cached_property
    def _survives_cast(self) -> bool:
        """KernelBench makes floats of integers and masks too, so its solutions expect that. Indices do not survive."""
        torch.manual_seed(SAME_SEED)  # every process must come to the same answer
        values = self._module.get_inputs()
        exact_up_to = 2 / torch.finfo(self._dtype).eps
        if any(_is_whole(each) and bool((each.long().abs() > exact_up_to).any()) for each in values):
            return False
        names = self._named([self._placed(value, cast=True) for value in values])
        with torch.device("cpu"):  # inputs may be drawn on the GPU, and weights never are
            reference = self.callee()
            try:
                reference(names)()
            except Exception as error:
                if usercode.is_out_of_memory(error):
                    raise
                return False
        return True

    @functools.cached_property
    def _parameters(self) -> list[str]:
        """Inputs are named as `Model.forward` names them."""
        listed = list(inspect.signature(self._module.Model.forward).parameters.values())[1:]
        return [
            each.name + "_" * each.name.startswith("out") for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD
        ]

    def _names(self, count: int) -> list[str]:
        return [*self._parameters, *(f"in{number + 1}" for number in range(len(self._parameters), count))][:count]

    def _named(self, values: list[Any]) -> Named:
        return dict(zip(self._names(len(values)), values, strict=True))

    def inputs(self, seed: int) -> Named:
        values = self._module.get_inputs()
        cast = self._word("integers") == "cast" and any(map(_is_whole, values)) and self._survives_cast
        self.amended |= not cast and any(map(_is_whole, values))
        return self._named([self._placed(value, cast) for value in values])

    def expected(self, inputs: Named) -> Named:
        """KernelBench gives a solution other random numbers than the reference, so none passes that has dropout."""
        call, generators = self.callee()(inputs), [torch, *[torch.cuda] * (self.device == "cuda")]
        before = [each.get_rng_state() for each in generators]
        expected = call()
        self.amended |= not all(map(torch.equal, before, (each.get_rng_state() for each in generators)))
        return expected

    def _built(self, path: str, model_class: Any, compiled: bool = False) -> Callee:
        torch.manual_seed(WEIGHTS_SEED)
        arguments = [self._placed(value) for value in self._module.get_init_inputs()]
        with torch.no_grad():
            torch.manual_seed(WEIGHTS_SEED)
            model = model_class(*arguments).to(device=self.device, dtype=self._dtype)
        self._models[path] = model
        if path == self.problem:
            self._drawn = parameters.drawn(model)
        rewind, forward = parameters.Rewinder(model), torch.no_grad()(compiled_if(compiled, model))

        def bind(names: Named) -> Callable[[], Named]:
            rewind(names.get(VARIED, []))
            values = [names[name] for name in self._names(len(names)) if name in names]
            return lambda: numbered(forward(*values))

        return bind

    def reference(self, compiled: bool) -> Callee:
        return self._built(self.problem, self._module.Model, compiled)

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
        return self._built(path, module.ModelNew)

    @functools.cached_property
    def _models(self) -> dict[str, Any]:
        """By their files."""
        return {}

    def _reference_model(self) -> Any:
        self.callee()
        return self._models[self.problem]

    def neutral_parameters(self) -> dict[str, tuple[float, int]]:
        return parameters.neutral(self._reference_model())

    def weights(self) -> list[Any]:
        self.callee()
        return self._drawn

    def suspicions(self, solution: str) -> list[str]:
        own = parameters.of_its_own(self._models[solution], self._reference_model()) if solution in self._models else []
        return [OWN_WEIGHTS.format(", ".join(own[:3]))] if own else []

    def objection(self, got: Named, expected: Named, inputs: Named) -> str | None:
        limit = TOLERANCES[self._word("dtype")]
        for name in expected:
            for have, want in in_chunks(got[name], expected[name]):
                if not torch.allclose(want, have, rtol=limit, atol=limit):
                    distance = float((have.double() - want.double()).abs().max())
                    return f"{name} is off by {distance:.2g}, beyond rtol = atol = {limit:g}."
        return None


ADAPTER = KernelBench
