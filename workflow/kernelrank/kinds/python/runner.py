"""Calling the functions of a Python variant."""

import importlib
import os
from collections.abc import Callable
from typing import Any

from kernelrank.kinds.python import PythonVariant, torch_settings
from kernelrank.measure import usercode
from kernelrank.measure.runner import InProcessRunner, Setting
from kernelrank.support.errors import VariantError


class PythonRunner(InProcessRunner):
    def __init__(self, variant: PythonVariant, setting: Setting) -> None:
        super().__init__(variant, setting)
        assert variant.source is not None
        values, workspace = setting.values, self.workspace
        os.environ.update(setting.build.environment)
        if variant.arrays == "torch" and not importlib.import_module("torch").cuda.is_available():
            raise VariantError("unavailable", "the installed torch has no CUDA support that works with this driver")
        self._settings = torch_settings.of(variant.source)
        self._asked_for: set[str] = set()
        with self._settings.changing():
            self._module = usercode.load(variant.source)
            if not callable(getattr(self._module, "run", None)):
                raise VariantError("build_failed", f"{variant.source} must define run(...)")
            arrays = {
                name: buffer.tensor.as_torch() if variant.arrays == "torch" else buffer.tensor.typed()
                for name, buffer in workspace.buffers.items()
            }
            names = values | workspace.case.scalars | arrays
            workspace.restore()
            self.wait()
            if setup := self._hook("setup", names):
                names["state"] = setup()
                self.wait()
        self._run = self._bind(self._module.run, names)
        self._reset, self._collect = self._hook("reset", names), self._hook("collect", names)
        self.needs_restore |= self._reset is not None

    def _hook(self, name: str, names: dict[str, Any]) -> Callable[[], Any] | None:
        function = getattr(self._module, name, None)
        return self._bind(function, names) if callable(function) else None

    def _bind(self, function: Callable[..., Any], names: dict[str, Any]) -> Callable[[], Any]:
        self._asked_for |= usercode.wanted_names(function)
        return usercode.bind(function, names)

    def asked_for(self) -> set[str]:
        return self._asked_for

    def restore(self) -> None:
        self.returned = None
        self._settings.apply()
        self.workspace.restore()
        if self._reset:
            self.wait()
            self._reset()

    def run(self) -> None:
        self.returned = self._run()

    def verify(self) -> float:
        collected = self._collect() if self._collect else None
        self.wait()
        return self.workspace.verify(self.returned if collected is None else collected, self.variant.tolerance)
