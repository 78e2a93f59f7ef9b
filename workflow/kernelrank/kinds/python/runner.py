"""Calling the functions of a Python variant."""

import importlib
import os
from collections.abc import Callable
from typing import Any

from kernelrank.kinds.python import PythonVariant, torch_settings
from kernelrank.measure import usercode
from kernelrank.measure.checking import returned
from kernelrank.measure.checking.tensors import Tensor
from kernelrank.measure.runner import InProcessRunner, Runner, Setting
from kernelrank.support.errors import VariantError


class PythonRunner(InProcessRunner):
    def __init__(self, variant: PythonVariant, setting: Setting) -> None:
        super().__init__(variant, setting)
        assert variant.source is not None
        os.environ.update(setting.build.environment)
        self._as_torch = variant.arrays == "torch"
        if self._as_torch and not importlib.import_module("torch").cuda.is_available():
            raise VariantError("unavailable", "the installed torch has no CUDA support that works with this driver")
        self._settings = torch_settings.of(variant.source)
        self._arrays: dict[tuple[Any, ...], Any] = {}
        self._state: dict[str, Any] = {}
        self._asked: dict[str, set[str]] = {}  # by function
        self._settings.apply()
        self._module = usercode.load(variant.source)
        if not callable(getattr(self._module, "run", None)):
            raise VariantError("build_failed", f"{variant.source} must define run(...)")
        self.workspace.restore()
        self.wait()
        if setup := self._hook("setup", self._names(setting)):
            self._state["state"] = setup()
            self.wait()
        self.following(setting)

    def following(self, setting: Setting) -> Runner:
        assert setting.workspace is not None
        self.workspace = setting.workspace
        names = self._names(setting) | self._state
        self._run = self._bind("run", names)
        self._reset, self._collect = self._hook("reset", names), self._hook("collect", names)
        self.needs_restore |= self._reset is not None
        self.collects = self._collect is not None
        return self

    def _names(self, setting: Setting) -> dict[str, Any]:
        arrays = {name: self._array(name, buffer.tensor) for name, buffer in self.workspace.buffers.items()}
        return setting.values | self.workspace.case.scalars | arrays

    def _array(self, name: str, tensor: Tensor) -> Any:
        """The same memory is the same object, as it is for a caller that reuses its buffers."""
        key = name, returned.address(tensor.data), tensor.data.shape, tensor.data.strides, tensor.dtype
        if key not in self._arrays:
            self._arrays[key] = tensor.as_torch() if self._as_torch else tensor.typed()
        return self._arrays[key]

    def _hook(self, name: str, names: dict[str, Any]) -> Callable[[], Any] | None:
        return self._bind(name, names) if callable(getattr(self._module, name, None)) else None

    def _bind(self, name: str, names: dict[str, Any]) -> Callable[[], Any]:
        bound = usercode.bind(getattr(self._module, name), names)
        self._asked[name] = set(bound.keywords)
        return bound

    def asked_for(self) -> set[str]:
        return set().union(*self._asked.values())

    def asked_for_untimed(self) -> set[str]:
        return self._asked.get("setup", set()) | self._asked.get("reset", set())

    def restore(self) -> None:
        self.returned = None
        self._settings.apply()
        self.workspace.restore()
        if self._reset:
            self.wait()
            self._reset()

    def run(self) -> None:
        self.returned = self._run()
        if self.copies_result:
            self.returned = returned.finished(self.returned, self.workspace)

    def collect(self) -> Any:
        collected = self._collect() if self._collect else None
        return self.returned if collected is None else collected
