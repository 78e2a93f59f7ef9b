"""Launching the kernels of one point of a CUDA variant."""

from collections.abc import Callable

from kernelrank.checking.runner import RunContext
from kernelrank.device.cuda.kernels import Kernel
from kernelrank.formats.builds import PointBuild
from kernelrank.kinds.cuda import CudaVariant
from kernelrank.kinds.native.binding import Names, parameter_names
from kernelrank.kinds.native.exported import Bound, Loaded
from kernelrank.kinds.native.runner import NativeRunner


class KernelRunner(NativeRunner):
    variant: CudaVariant

    def bind(self, given: RunContext) -> None:
        self._loaded = loaded(self.variant, given.build)
        bound = self._loaded.bind(self.names, 0)
        self.fill_constants(bound.constants)
        self._launches = {0: bound.run}

    def on_stream(self, stream: int) -> Callable[[], None]:
        if stream not in self._launches:
            self._launches[stream] = self._loaded.bind(self.names, stream).run
        return self._launches[stream]

    def run(self) -> None:
        self._launches[0]()


def loaded(variant: CudaVariant, built: PointBuild) -> Loaded:
    steps = list(zip(variant.launches, map(Kernel, built.kernels), strict=True))
    cubins = {kernel.compiled.cubin: kernel for _, kernel in steps}.values()
    constants = [(each, kernel.address_of(each.symbol)) for kernel in cubins for each in kernel.compiled.constants]

    def bind(names: Names, stream: int) -> Bound:
        launches = [
            kernel.bind(
                *names.arguments(kernel.compiled.parameters, launch.args, f"the kernel in {launch.source}"),
                **launch.options(dict(names.values)),
                stream=stream,
            )
            for launch, kernel in steps
        ]

        def run() -> None:
            for launch in launches:
                launch()

        return Bound(run, constants)

    names = {
        name for launch, kernel in steps for name in (*launch.names(), *parameter_names(kernel.compiled.parameters))
    }
    return Loaded(names, bind)
