"""One point of one variant, ready to run on a workspace."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from kernelrank import cuda, dtypes
from kernelrank.config import expressions
from kernelrank.config.model import Launch, Values, Variant
from kernelrank.errors import VariantError
from kernelrank.measure import torch_settings, usercode
from kernelrank.measure.device import device
from kernelrank.measure.workspace import OUTPUT_GUARD_BYTE, Buffer, Workspace, poison_byte
from kernelrank.records import CompiledKernel


class Runner(ABC):
    """`run` is what is timed. Everything else is not."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    @abstractmethod
    def restore(self) -> None:
        """Bring outputs and state back to their start."""

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def verify(self) -> float | None:
        """Check the last run, and give its largest error; None if there is nothing to check it against."""

    @abstractmethod
    def check_untouched(self) -> None:
        """The quick part of `verify`: that nothing was written which should not have been."""

    def wait(self) -> None:
        if self.variant.uses_cupy:
            device().synchronise()

    def run_once(self) -> None:
        self.restore()
        self.wait()
        self.run()
        self.wait()


class InProcessRunner(Runner):
    def __init__(self, variant: Variant, workspace: Workspace) -> None:
        super().__init__(variant)
        self.workspace = workspace
        self.returned: Any = None
        self.needs_restore = not workspace.only_poisoned

    def check_untouched(self) -> None:
        self.workspace.check_untouched()

    def buffer_bytes(self) -> int:
        """Inputs and outputs. An output that the variant allocates and returns stands in for its buffer."""
        case = self.workspace.case
        replaced = self.workspace.name_returned(self.returned).keys() - self.asked_for() - case.inputs.keys()
        return sum(b.nbytes for b in {b for name, b in self.workspace.buffers.items() if name not in replaced})

    def asked_for(self) -> set[str]:
        return set(self.workspace.buffers)


class KernelRunner(InProcessRunner):
    def __init__(self, variant: Variant, values: Values, kernels: list[CompiledKernel], workspace: Workspace) -> None:
        super().__init__(variant, workspace)
        self._scratch: dict[str, tuple[Buffer, int]] = {}
        for name, scratch in variant.scratch.items():
            shape, dtype = (
                tuple(expressions.whole(text, values) for text in scratch.shape),
                dtypes.resolve(scratch.dtype),
            )
            start = 0 if scratch.start == "zero" else poison_byte(dtype, workspace.case.seed)
            self._scratch[name] = Buffer(shape, dtype, True, OUTPUT_GUARD_BYTE, workspace.guard_bytes), start
            self.needs_restore |= start == 0
        buffers = workspace.buffers | {name: buffer for name, (buffer, _) in self._scratch.items()}
        arrays = {
            name: SimpleNamespace(
                data=buffer.tensor.data.data, flags=buffer.tensor.data.flags, dtype=buffer.tensor.dtype
            )
            for name, buffer in buffers.items()
        }
        names = values | workspace.case.scalars | arrays
        self._kernels, self._names = kernels, names
        self._launches = self.launches_on(stream=0)

    def launches_on(self, stream: int) -> list[Callable[[], None]]:
        steps = zip(self.variant.launches, self._kernels, strict=True)
        return [_bind(launch, kernel, self._names, stream) for launch, kernel in steps]

    def restore(self) -> None:
        self.workspace.restore()
        for buffer, start in self._scratch.values():
            buffer.fill(start)

    def run(self) -> None:
        for launch in self._launches:
            launch()

    def verify(self) -> float:
        for name, (buffer, _) in self._scratch.items():
            buffer.check_guards(name)
        return self.workspace.verify(None, self.variant.tolerance)

    def buffer_bytes(self) -> int:
        return super().buffer_bytes() + sum(buffer.nbytes for buffer, _ in self._scratch.values())


def _bind(launch: Launch, kernel: CompiledKernel, names: dict[str, Any], stream: int) -> Callable[[], None]:
    arguments = []
    declared = [parameter.name for parameter in kernel.parameters]
    for text in launch.args or declared:
        if text is None:
            raise VariantError("build_failed", f"{launch.source}: the parameters' names cannot be read. List `args:`.")
        if text.isidentifier() and text not in names:
            raise usercode.unknown_name("`args:`" if launch.args else f"the kernel in {launch.source}", text, names)
        try:
            arguments.append(names[text] if text in names else expressions.evaluate(text, names))
        except expressions.ExpressionError as error:
            raise VariantError("build_failed", f"`args:` {error}") from None
    grid, block = launch.geometry(names)
    shared_bytes = expressions.whole(launch.shared_bytes, names)
    return cuda.Kernel(kernel).bind(*arguments, grid=grid, block=block, shared_bytes=shared_bytes, stream=stream)


class PythonRunner(InProcessRunner):
    def __init__(self, variant: Variant, values: Values, workspace: Workspace) -> None:
        super().__init__(variant, workspace)
        assert variant.source is not None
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
