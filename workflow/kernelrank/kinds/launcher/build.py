"""The shared library of one point of a launcher."""

from kernelrank.compilers.elf import library_digest
from kernelrank.compilers.launchers import compile_launcher
from kernelrank.compilers.portability import for_this_gpu
from kernelrank.compilers.unit import Unit
from kernelrank.config.expressions import PLACEHOLDER
from kernelrank.config.variant import Site
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds.launcher import LauncherVariant
from kernelrank.kinds.native.binding import names_at_build, passed_values
from kernelrank.kinds.native.keys import names_in


def build_launcher(variant: LauncherVariant, point: Values, site: Site) -> PointBuild:
    assert variant.source
    names = names_at_build(variant, point, site)
    used = (
        variant.names_used() | names_in(variant.args) | set(PLACEHOLDER.findall(f"{variant.function} {variant.init}"))
    )
    unit = Unit(variant.source, point, variant.flags, site.arch, "nvcc", frozenset(used))
    wanted = [names.wanted(variant.function, "function", variant.args, point)]
    wanted += [names.wanted(variant.init, "init", None, point)] if variant.init else []
    library = for_this_gpu(unit, lambda each: compile_launcher(each, wanted, site.folder, list(variant.constants)))
    launcher = library.launcher
    names.check(launcher.function.parameters, variant.args, f"{variant.function}()")
    if launcher.init:
        names.check(launcher.init.parameters, None, f"{variant.init}()")
    for constant in launcher.constants:
        names.constant(constant, variant.constants)
    return PointBuild(launcher=launcher, resources=launcher.resources, warnings=library.warnings)


def what_runs(variant: LauncherVariant, built: PointBuild, sizes: list[Values]) -> object:
    assert built.launcher
    parameters = built.launcher.function.parameters + (built.launcher.init.parameters if built.launcher.init else [])
    return library_digest(built.launcher.library), passed_values(parameters, variant.args, sizes)
