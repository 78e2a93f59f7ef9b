"""The cubins of one point of a CUDA variant."""

from pathlib import Path

from kernelrank.compilers.nvrtc import Unit, compile_kernels
from kernelrank.config.expressions import fill
from kernelrank.formats.builds import CompiledKernel, PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds.cuda import CudaVariant


def build_kernels(variant: CudaVariant, point: Values, arch: str, stem: Path) -> PointBuild:
    units = {launch.source: Unit(launch.source, point, variant.flags, arch) for launch in variant.launches}
    spelled: Values = {name: str(value).lower() if isinstance(value, bool) else value for name, value in point.items()}
    wanted = [
        (launch.source, fill(launch.kernel, spelled) if launch.kernel else units[launch.source].only_kernel())
        for launch in variant.launches
    ]
    compiled: dict[str, dict[str, CompiledKernel]] = {}
    for index, (source, unit) in enumerate(units.items()):
        names = list(dict.fromkeys(name for owner, name in wanted if owner == source))
        compiled[source] = compile_kernels(unit, names, Path(f"{stem}-{index}.cubin"))
    kernels = [compiled[source][name] for source, name in wanted]
    return PointBuild(kernels=kernels, resources=list(dict.fromkeys(kernel.resources for kernel in kernels)))
