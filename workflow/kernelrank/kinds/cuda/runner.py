"""Launching the kernels of one point of a CUDA variant."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from kernelrank.config import expressions
from kernelrank.formats.builds import CompiledKernel
from kernelrank.kinds.cuda import CudaVariant
from kernelrank.kinds.cuda.launches import Launch
from kernelrank.measure import usercode
from kernelrank.measure.checking.workspace import OUTPUT_GUARD_BYTE, Buffer, poison_byte
from kernelrank.measure.gpu.kernels import Kernel
from kernelrank.measure.runner import InProcessRunner, Setting
from kernelrank.support import dtypes
from kernelrank.support.errors import VariantError


class KernelRunner(InProcessRunner):
    def __init__(self, variant: CudaVariant, setting: Setting) -> None:
        super().__init__(variant, setting)
        values, workspace = setting.values, self.workspace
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
        self._steps, self._names = list(zip(variant.launches, setting.build.kernels, strict=True)), names
        self._launches = self.launches_on(stream=0)

    def launches_on(self, stream: int) -> list[Callable[[], None]]:
        return [_bind(launch, kernel, self._names, stream) for launch, kernel in self._steps]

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
    return Kernel(kernel).bind(*arguments, grid=grid, block=block, shared_bytes=shared_bytes, stream=stream)
