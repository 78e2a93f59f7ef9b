"""Running a GPU MODE task. Its input is any structure with tensors in it, which become in1, in2 and so on."""

import contextlib
import functools
import importlib
import importlib.abc
import inspect
import io
import itertools
import json
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import torch

from kernelrank.config.variant import Dialect
from kernelrank.formats.measurements import Values
from kernelrank.suites.adapter import SAME_SEED, Adapter, Callee, Named, compiled_if, copies, numbered
from kernelrank.suites.gpu_mode import modules
from kernelrank.support import usercode
from kernelrank.support.errors import VariantError

# The input that holds everything but the tensors, pickled.
STRUCTURE = "structure"


class _Finder(importlib.abc.MetaPathFinder):
    """Lets `import task` and `import utils` find the files that task.yml lists, wherever they lie."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self._paths.get(f"{name}.py")
        return usercode.specification(name, os.path.abspath(source)) if source else None


@functools.cache
def _install(problem: str) -> None:
    sys.meta_path.insert(0, _Finder(modules(Path(problem))))


@contextlib.contextmanager
def _poisoning() -> Iterator[None]:
    """Tasks hand over outputs from torch.empty, which may still hold an earlier, right answer. This fills them."""
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def _flattened(data: Any) -> Named:
    names: dict[int, str] = {}
    tensors: Named = {}

    class Packing(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if not isinstance(value, torch.Tensor):
                return None
            name = names.setdefault(id(value), f"in{len(names) + 1}")
            tensors[name] = value
            return name

    stream = io.BytesIO()
    Packing(stream).dump(data)
    return tensors | {STRUCTURE: stream.getvalue()}


class _Unpacking(pickle.Unpickler):
    def __init__(self, names: Named) -> None:
        super().__init__(io.BytesIO(names[STRUCTURE]))
        self._names = names

    def persistent_load(self, name: str) -> Any:
        return self._names[name]


def _shaped_like(model: Any, values: Iterator[Any]) -> Any:
    if isinstance(model, Mapping):
        return {key: _shaped_like(item, values) for key, item in model.items()}
    if isinstance(model, tuple | list):
        return (list if isinstance(model, list) else tuple)(_shaped_like(item, values) for item in model)
    return None if model is None else next(values)


def _is_double(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.float64


def _like(model: Any, value: Any) -> Any:
    value = torch.as_tensor(value)
    return value.to(model.dtype).reshape(model.shape) if isinstance(model, torch.Tensor) else value.item()


class GpuMode(Adapter):
    draws_anywhere, lends_inputs = False, True

    def __init__(self, problem: str, dialect: Dialect, size: Values, device: str) -> None:
        super().__init__(problem, dialect, size, device)
        _install(problem)
        self._outline: Any = None  # of the reference's result, without its tensors
        self._narrows: bool | None = None

    @property
    def _reference(self) -> Any:
        return importlib.import_module("reference")

    @functools.cached_property
    def has_one_answer(self) -> bool:  # type: ignore[override]
        """A checker that never calls the reference tests properties, as of a factorisation, which has many answers."""
        checker = self._reference.check_implementation
        return bool(getattr(checker, "__module__", "") != "reference" or "ref_kernel" in inspect.getsource(checker))

    def inputs(self, seed: int) -> Named:
        generate = self._reference.generate_input
        arguments = {
            name: json.loads(value.removeprefix("json "))
            if isinstance(value, str) and value.startswith("json ")
            else value
            for name, value in self.size.items()
        }
        with _poisoning():
            return _flattened(
                generate(**arguments, **({"seed": seed} if "seed" in usercode.wanted_names(generate) else {}))
            )

    @staticmethod
    def _calling(kernel: Callable[[Any], Any]) -> Callee:
        def bind(names: Named) -> Callable[[], Named]:
            data = _Unpacking(names).load()
            return lambda: numbered(kernel(data))

        return bind

    def reference(self, compiled: bool) -> Callee:
        return self._calling(compiled_if(compiled, self._reference.ref_kernel))

    def _result(self, inputs: Named) -> Named:
        def outlining(data: Any) -> Any:
            result = self._reference.ref_kernel(data)
            self._outline = _shaped_like(result, itertools.repeat(True))
            return result

        return self._calling(outlining)(inputs)()

    def expected(self, inputs: Named) -> Named:
        """A reference may work in float64 only to be exact. Where its checker takes float32, that is the problem's."""
        result = self._result(inputs)
        if not any(map(_is_double, result.values())) or any(map(_is_double, inputs.values())):
            return result
        narrow = {name: value.float() if _is_double(value) else value for name, value in result.items()}
        if self._narrows is None:
            self._narrows = self.takes(narrow, inputs)
        return narrow if self._narrows else result

    def takes(self, returned: Named, inputs: Named) -> bool:
        """The checker is asked, with the reference's own result. On new inputs, since these may be overwritten."""
        torch.manual_seed(SAME_SEED)
        inputs = self.inputs(SAME_SEED)
        result = self._result(copies(inputs))
        try:
            return not self.objection({name: _like(returned[name], result[name]) for name in result}, result, inputs)
        except Exception as error:
            if usercode.is_out_of_memory(error):
                raise
            return False

    def solution(self, path: str, folder: Path) -> Callee:
        if not callable(kernel := getattr(usercode.load(path), "custom_kernel", None)):
            raise VariantError("build_failed", f"{path} must define custom_kernel")
        return self._calling(kernel)

    def objection(self, got: Named, expected: Named, inputs: Named) -> str | None:
        """Checkers return (passed, message), or in older tasks only a message, which is empty for a pass."""
        output = _shaped_like(self._outline, (got[name] for name in expected))
        answer = self._reference.check_implementation(_Unpacking(inputs).load(), output)
        passed, message = answer if isinstance(answer, tuple) else (answer in ("", [], None, True), answer)
        return None if passed else " ".join(str(message or "it fails").split())[: usercode.MAX_MESSAGE_CHARACTERS]


ADAPTER = GpuMode
