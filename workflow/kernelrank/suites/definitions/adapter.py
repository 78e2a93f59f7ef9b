"""Running a definition at one of its workloads."""

import ast
import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from kernelrank.config import expressions
from kernelrank.config.variant import Dialect
from kernelrank.formats.measurements import Values
from kernelrank.suites.adapter import Adapter, Callee, Named, compiled_if, in_chunks
from kernelrank.suites.definitions import drawing, native, records
from kernelrank.suites.definitions.records import WORKLOAD, Definition, Limits, Solution, Source, Workload
from kernelrank.support import usercode
from kernelrank.support.errors import VariantError

# Both the absolute and the relative one.
FLASHINFER_TOLERANCE = 1e-2


def _loaded(folder: Path, entry: str) -> ModuleType:
    sys.path.append(str(folder))  # the entry point may lie deeper than what it imports
    return usercode.load(str(folder / entry))


class Definitions(Adapter):
    def __init__(self, problem: str, dialect: Dialect, size: Values, device: str) -> None:
        super().__init__(problem, dialect, size, device)
        self._definition = records.read(problem, Definition)
        self._is_sol = dialect.format == "sol_execbench"
        self.zeroed: Sequence[str] = list(self._definition.outputs) if self._is_sol else ()

    @functools.cached_property
    def _workload(self) -> Workload:
        word = str(self.size.get(WORKLOAD, ""))
        for workload in records.read_workloads(self.dialect.workloads):
            if workload.word.startswith(word) and workload.definition in (None, "", self._definition.name):
                return workload
        raise ValueError(f"{self.dialect.workloads} has no workload whose uuid begins with {word.removeprefix('id_')}")

    @functools.cached_property
    def _axes(self) -> dict[str, Any]:
        axes = self._definition.axes
        values: dict[str, Any] = {name: axis.value for name, axis in axes.items() if axis.type == "const"}
        values |= self._workload.axes | {name: value for name, value in self.size.items() if name in axes}
        for name in (name for name, axis in axes.items() if axis.type == "expr"):
            values[name] = expressions.whole(axes[name].expression, values)
        return values

    @functools.cached_property
    def _module(self) -> ModuleType:
        return usercode.run_file(self.problem, ast.parse(self._definition.reference))

    def inputs(self, seed: int) -> Named:
        sources, entry = self._workload.inputs, self._definition.custom_inputs_entrypoint
        given: Named = {name: source.value for name, source in sources.items() if source.type == "scalar"}
        if entry and any(source.type == "custom" for source in sources.values()):
            given |= getattr(self._module, entry)(self._axes | given, torch.device(self.device))
        return {
            name: given[name] if name in given else self._drawn(name, sources.get(name, Source()))
            for name in self._definition.inputs
        }

    def _drawn(self, name: str, source: Source) -> Any:
        array = self._definition.inputs[name]
        dtype = getattr(torch, array.dtype)
        if source.type == "safetensors":  # its path starts at the data set's root, which is some folder above
            folders = Path(self.dialect.workloads).absolute().parents
            path = next((each / source.path for each in folders if (each / source.path).is_file()), source.path)
            return importlib.import_module("safetensors.torch").load_file(path)[source.tensor_key]
        if array.shape is None:
            return drawing.plain([], dtype).item()
        shape = [int(self._axes.get(str(axis), axis)) for axis in array.shape]
        return (
            drawing.by_meaning(name, array.description or "", shape, dtype)
            if self._is_sol
            else drawing.plain(shape, dtype)
        )

    def _named(self, result: Any) -> Named:
        names = list(self._definition.outputs)
        values = [result.get(name) for name in names] if isinstance(result, Mapping) else result
        values = values if isinstance(values, tuple | list) else [values]
        if len(values) != len(names) or any(value is None for value in values):
            raise VariantError("wrong", f"it must return its outputs: {', '.join(names)}")
        return dict(zip(names, values, strict=True))

    def reference(self, compiled: bool) -> Callee:
        run, outputs = compiled_if(compiled, self._module.run), self._definition.outputs

        def declared(*arguments: Any) -> Named:
            named = self._named(run(*arguments)).items()
            return {name: torch.as_tensor(value, dtype=getattr(torch, outputs[name].dtype)) for name, value in named}

        return lambda names: functools.partial(declared, *(names[name] for name in self._definition.inputs))

    def solution(self, path: str, folder: Path) -> Callee:
        solution = records.read(path, Solution)
        function = (
            native.load(solution, folder)
            if solution.is_native
            else getattr(_loaded(folder, solution.entry), solution.function, None)
        )
        if not callable(function):
            raise VariantError("build_failed", f"{path}: {solution.entry} has no function {solution.function}")
        fills = solution.spec.destination_passing_style

        def bind(names: Named) -> Callable[[], Named]:
            arguments = [
                names[name] for name in (*self._definition.inputs, *(self._definition.outputs if fills else ()))
            ]

            def call() -> Named:
                result = function(*arguments)
                return {} if fills else self._named(result)

            return call

        return bind

    def objection(self, got: Named, expected: Named, inputs: Named) -> str | None:
        limits = (
            self._workload.tolerance
            if self._is_sol
            else Limits(max_atol=FLASHINFER_TOLERANCE, max_rtol=FLASHINFER_TOLERANCE, required_matched_ratio=1)
        )
        reasons = (
            f"{name} {reason}." for name in expected if (reason := self._against(got[name], expected[name], limits))
        )
        return next(reasons, None)

    def _against(self, got: Any, expected: Any, limits: Limits) -> str | None:
        off, worst = 0, 0.0
        for have, want in ((a.float(), b.float()) for a, b in in_chunks(got, expected) if a.numel()):
            excused = have.isneginf() & want.isneginf() & limits.allow_negative_inf
            if not bool((have.isfinite() & (want.isfinite() | (not self._is_sol)) | excused).all()):
                return "has values that are not finite"
            distance, relative = (have - want).abs().masked_fill(excused, 0), limits.max_rtol * want.abs()
            allowed = limits.max_atol + relative if self._is_sol else relative.clamp(min=limits.max_atol)
            off, worst = off + int((distance > allowed).sum()), max(worst, float(distance.max()))
        if self._is_sol and bool(expected.float().any()) and not bool(got.float().any()):
            return "is all zeros"
        if 1 - off / max(got.numel(), 1) < limits.required_matched_ratio:
            return (
                f"has {off:,} of {got.numel():,} elements beyond atol {limits.max_atol:g} and rtol {limits.max_rtol:g}"
            )
        if limits.max_error_cap is not None and not worst <= limits.max_error_cap:
            return f"is off by {worst:.2g}, beyond the cap of {limits.max_error_cap:g}"
        return None


ADAPTER = Definitions
