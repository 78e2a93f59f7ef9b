"""Calling the functions of a Python variant."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from kernelrank.checking import returned
from kernelrank.checking.runner import InProcessRunner, RunContext, Runner
from kernelrank.checking.tensors import Tensor
from kernelrank.config.model import PASSES
from kernelrank.dispatch import tuning
from kernelrank.dispatch.naming import with_torch_dtypes
from kernelrank.dispatch.table import gradient_of
from kernelrank.formats.measurements import Observed
from kernelrank.kinds.python import PythonVariant, arrays, torch_settings
from kernelrank.kinds.python.gradients import Gradients
from kernelrank.support import usercode
from kernelrank.support.errors import UncapturableError, VariantError

# Libraries compile, tune and allocate in their first runs, and a capture allows none of that.
WARM_UPS = 3
NO_GRAPH = (
    "It cannot be captured in a CUDA graph, because {}. Look for `.item()` or a copy to or from the host, or remove "
    "`graph: true`."
)
RESTORING = ("restore_value", "reset_to_zero", "restore_idx", "reset_idx", "user_defined_pre_hook")
UNRESTORED = (
    "The likely cause is that {} is autotuned, and so runs many times on an output that it updates in place. "
    "Name that argument in `restore_value=[...]` of triton.autotune, or in `reset_to_zero=[...]`."
)


class PythonRunner(InProcessRunner):
    def __init__(self, variant: PythonVariant, given: RunContext) -> None:
        super().__init__(variant, given)
        self._library = arrays.of(variant.arrays, self.device)
        self.own_streams = self._library.own_streams
        self._settings = torch_settings.of(variant.source or variant.name)
        self._arrays: dict[tuple[Any, ...], Any] = {}
        self._state: dict[str, Any] = {}
        self._asked: dict[str, set[str]] = {}  # by function
        self._settings.apply()
        torch_settings.compile_for_each_size(variant)
        self._module = self.load()
        self._sizes = given.values
        # One that asks for a gradient does its own backward pass.
        asks = any(name.startswith(gradient_of("")) for name in usercode.wanted_names(self._module.run))
        self._wanted = variant.dialect.gradients if self._library.differentiates and not asks else ()
        self._gradients: Gradients | None = None
        self._replay: Callable[[], Any] | None = None
        self._in_own_graph, self._captured_for = variant.graph and self._library.gpu, ""
        self._set_up(given)

    def _set_up(self, given: RunContext) -> None:
        self.workspace.restore()
        self.wait()
        if setup := self._hook("setup", self.names(given)):
            self._state["state"] = setup()
            self.most_calls = 1 if self._state["state"] is None else self.most_calls  # it has put it in a global
            self.wait()
        self.following(given)

    def take_up(self, given: RunContext) -> None:
        """One graph cannot hold another, so a sibling makes plain calls."""
        self._arrays, self._state, self._in_own_graph, self._replay = {}, {}, False, None
        self._set_up(given)

    def load(self) -> Any:
        """What has its functions."""
        module = usercode.load(self.variant.source or "")
        if not callable(getattr(module, "run", None)):
            raise VariantError("build_failed", f"{self.variant.source} must define run(...)")
        return module

    def following(self, given: RunContext) -> Runner:
        assert given.workspace is not None
        self.workspace = given.workspace
        self.bind(given)
        if self._in_own_graph and (held := self._held_by_a_graph()) != self._captured_for:
            self._capture()
            self._captured_for = held
        return self

    def _held_by_a_graph(self) -> str:
        """While this stays the same, new values meet the same graph."""
        case, buffers = self.workspace.case, self.workspace.buffers
        return repr((case.scalars, case.nests, [self._key(name, each.tensor) for name, each in buffers.items()]))

    def _capture(self) -> None:
        self._replay = None
        for _ in range(WARM_UPS):
            self.restore()
            with self.device.aside():
                self._in_graph = self.observed_work()
        self.restore()
        try:
            graph = self.device.captured(self.run)
        except UncapturableError as error:
            raise VariantError("crashed", NO_GRAPH.format(error)) from None
        result = self.returned
        self._replay = lambda: (graph.replay(), result)[1]
        self.restore()

    def runnable(self, names: dict[str, Any]) -> "functools.partial[Any]":
        return self._bind("run", names)

    def bind(self, given: RunContext) -> None:
        names = self.names(given) | self._state
        self._run = self.runnable(names)
        if self._wanted:
            self._gradients = Gradients(self._library, self._run, names, self._wanted, self.workspace.case)
            if not self.variant.graph:
                self.passes, self.takes_strided_gradients = PASSES, isinstance(self._library, arrays.Torch)
        self._reset, self._collect = self._hook("reset", names), self._hook("collect", names)
        self.needs_restore |= self._reset is not None
        self.collects = self._collect is not None

    def names(self, given: RunContext) -> dict[str, Any]:
        buffers = {name: self._array(name, buffer.tensor) for name, buffer in self.workspace.buffers.items()}
        return given.values | buffers | self.workspace.case.named(buffers)

    @staticmethod
    def _key(name: str, tensor: Tensor) -> tuple[Any, ...]:
        return name, tensor.address, tensor.data.shape, tensor.data.strides, tensor.dtype

    def _array(self, name: str, tensor: Tensor) -> Any:
        """The same memory is the same object, as it is for a caller that reuses its buffers."""
        key = self._key(name, tensor)
        if key not in self._arrays or not self._library.shares_memory:
            self._arrays[key] = self._library.array(tensor, name in self._wanted)
        return self._arrays[key]

    def _hook(self, name: str, names: dict[str, Any]) -> Callable[[], Any] | None:
        return self._bind(name, names) if callable(getattr(self._module, name, None)) else None

    def _bind(self, name: str, names: dict[str, Any]) -> "functools.partial[Any]":
        function = getattr(self._module, name)
        if self.variant.dialect.in_torch and isinstance(self._library, arrays.Torch):
            names = names | with_torch_dtypes(function, {key: names[key] for key in self._sizes})
        bound = usercode.bind(function, names)
        self._asked[name] = set(bound.keywords)
        return bound

    def asked_for(self) -> set[str]:
        return set().union(*self._asked.values())

    def asked_for_untimed(self) -> set[str]:
        return self._asked.get("setup", set()) | self._asked.get("reset", set())

    def suspicions(self) -> list[str]:
        """Triton's autotuner runs a kernel many times over, which spoils whatever that adds to or updates."""
        tuned = [
            name
            for name, each in vars(self._module).items()
            if type(each).__name__ == "Autotuner" and len(each.configs) > 1
            if not any(getattr(each, key, None) for key in RESTORING)
        ]
        return [UNRESTORED.format(", ".join(tuned))] if tuned and not self.workspace.only_poisoned else []

    def restore(self) -> None:
        self.returned = None
        self._settings.apply()
        self.workspace.restore()
        if self._reset:
            self.wait()
            self._reset()

    def run(self) -> None:
        work = self._replay or (self._gradients.both if self._gradients else self._run)
        self.returned = self._library.plain(work())
        if self.copies_result:
            self.returned = returned.finished(self.returned, self.workspace)

    def observed_run(self) -> Observed:
        """A graph decides nothing when it is replayed."""
        if not self._replay:
            return self.observed_work()
        self.run()
        return self._in_graph

    def observed_work(self) -> Observed:
        with tuning.Noted(usercode.own_modules() if "triton" in sys.modules else ()) as noted:
            self.run()
        return Observed(noted.tuned)

    def before_pass(self, name: str) -> Callable[[], object]:
        assert self._gradients is not None
        step = self._gradients.before_pass(name)
        return lambda: self._library.plain(step())

    def collect(self) -> Any:
        collected = self._collect() if self._collect else None
        return self.returned if collected is None else collected
