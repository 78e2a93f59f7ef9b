"""Running WGSL on a workspace's copy."""

from typing import Any

from kernelrank.checking.runner import InProcessRunner, RunContext, Runner
from kernelrank.device.webgpu import adapter, shaders
from kernelrank.kinds.native.keys import names_in
from kernelrank.kinds.python.runner import PythonRunner
from kernelrank.kinds.wgsl import WgpuVariant, WgslVariant
from kernelrank.kinds.wgsl.kernel import compiled, with_args
from kernelrank.kinds.wgsl.mirror import Mirror

# llvmpipe leaves a shader's loops, without a word, once they have made so many iterations.
MAX_SOFTWARE_ITERATIONS = 65535
LOOPS_CUT_SHORT = (
    f"This adapter ends an invocation's loops after {MAX_SOFTWARE_ITERATIONS:,} iterations. "
    "If it needs more, give it smaller `sizes:`."
)
RESULT_IGNORED = "What run() returns is not read with `arrays: wgpu`. Ask for the outputs by name, and fill them."


class ShaderRunner(InProcessRunner):
    variant: WgslVariant

    def __init__(self, variant: WgslVariant, given: RunContext) -> None:
        super().__init__(variant, given)
        self._kernel, self._grid = compiled(variant, shaders.load(variant.source or ""), given.values)
        self._mirror = Mirror()
        self.following(given)

    def following(self, given: RunContext) -> Runner:
        assert given.workspace is not None
        self.workspace = given.workspace
        self._mirror.load(self.workspace)
        names = given.values | self._mirror.arrays | self.workspace.case.named(self._mirror.arrays)
        self._dispatch = self._kernel.bind(with_args(self.variant, names), self._grid)
        return self

    def asked_for(self) -> set[str]:
        return self._kernel.names | names_in(self.variant.args)

    def suspicions(self) -> list[str]:
        is_long = any(array.size > MAX_SOFTWARE_ITERATIONS for array in self._mirror.arrays.values())
        return [LOOPS_CUT_SHORT] * (is_long and self._kernel.has_loop and "llvmpipe" in adapter.title())

    def restore(self) -> None:
        self._mirror.restore()

    def run(self) -> None:
        self._dispatch()

    def fetch(self) -> None:
        self._mirror.fetch()


class WgpuRunner(PythonRunner):
    def __init__(self, variant: WgpuVariant, given: RunContext) -> None:
        assert given.workspace is not None
        self._mirror, self._has_returned = Mirror(), False
        self._mirror.load(given.workspace)
        super().__init__(variant, given)

    def following(self, given: RunContext) -> Runner:
        assert given.workspace is not None
        self._mirror.load(given.workspace)
        return super().following(given)

    def names(self, given: RunContext) -> dict[str, Any]:
        return given.values | self._mirror.arrays | self.workspace.case.named(self._mirror.arrays)

    def suspicions(self) -> list[str]:
        return [RESULT_IGNORED] * self._has_returned

    def restore(self) -> None:
        self._mirror.restore()
        if self._reset:
            self._reset()

    def run(self) -> None:
        self._has_returned = self._run() is not None

    def collect(self) -> None:
        super().collect()

    def fetch(self) -> None:
        self._mirror.fetch()
