"""The cubins of one point of a CUDA variant."""

import re
from functools import partial

from kernelrank.compilers.cubins import compile_kernels
from kernelrank.compilers.flags import capability
from kernelrank.compilers.portability import for_this_gpu
from kernelrank.compilers.unit import Unit
from kernelrank.config import expressions
from kernelrank.config.variant import Site
from kernelrank.formats.builds import CompiledKernel, PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds.cuda import CudaVariant, is_in_cpp
from kernelrank.kinds.cuda.launches import Launch
from kernelrank.kinds.native.binding import names_at_build, passed_values
from kernelrank.support.errors import VariantError

FIRST_WITH_CLUSTERS = 90


def build_kernels(variant: CudaVariant, point: Values, site: Site) -> PointBuild:
    launches, names = variant.launches, names_at_build(variant, point, site)
    if any(launch.cluster for launch in launches) and capability(site.arch) < FIRST_WITH_CLUSTERS:
        raise VariantError(
            "unavailable", f"clusters need sm_{FIRST_WITH_CLUSTERS} or later, and this GPU is {site.arch}"
        )
    used = frozenset(variant.names_used().union(*(launch.names() for launch in launches)))
    units = [
        Unit(source, point, variant.flags, site.arch, variant.compiler, used)
        for source in dict.fromkeys(launch.source for launch in launches if is_in_cpp(launch))
    ]
    compiled = {
        index: _of_other_language(each, point, site) for index, each in enumerate(launches) if not is_in_cpp(each)
    }
    warnings = []
    for unit in units:
        steps = {index: launch for index, launch in enumerate(launches) if launch.source == unit.source}
        wanted = [names.wanted(launch.kernel, "kernel", launch.args, point) for launch in steps.values()]
        # A symbol that no file has goes to them all, so that the first says so.
        constants = [name for name in variant.constants if _has(unit, name) or not any(_has(u, name) for u in units)]
        cubin = for_this_gpu(unit, partial(compile_kernels, wanted=wanted, folder=site.folder, constants=constants))
        compiled |= zip(steps, cubin.kernels, strict=True)
        warnings += cubin.warnings
    kernels = [compiled[index] for index in range(len(launches))]
    for launch, kernel in zip(launches, kernels, strict=True):
        names.check(kernel.parameters, launch.args, f"the kernel in {launch.source}")
        for constant in kernel.constants:
            names.constant(constant, variant.constants)
    resources = list(dict.fromkeys(kernel.resources for kernel in kernels))
    return PointBuild(kernels=kernels, resources=resources, warnings=warnings)


def _of_other_language(launch: Launch, point: Values, site: Site) -> CompiledKernel:
    from kernelrank.compilers import binaries, mojo

    source, kernel = launch.source, launch.kernel and expressions.fill(launch.kernel, point)
    if source.endswith(".mojo"):
        return mojo.from_mojo(source, kernel, point, site.arch, site.folder, (site.cache or site.folder) / "mojo")
    return (binaries.from_ptx if source.endswith(".ptx") else binaries.from_cubin)(
        source, kernel, site.arch, site.folder
    )


def _has(unit: Unit, symbol: str) -> bool:
    return bool(re.search(rf"\b{symbol.rpartition('::')[2]}\b", unit.code))


def what_runs(variant: CudaVariant, built: PointBuild, sizes: list[Values]) -> object:
    from kernelrank.compilers.elf import kernel_digest

    return [
        (
            kernel_digest(kernel.cubin, kernel.symbol),
            [launch.options(values) for values in sizes],
            passed_values(kernel.parameters, launch.args, sizes),
            # Two points may differ only in a default argument, whose value lies outside the kernel's own code.
            [kernel.cubin for parameter in kernel.parameters if parameter.default],
        )
        for launch, kernel in zip(variant.launches, built.kernels, strict=True)
    ]
