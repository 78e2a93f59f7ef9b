"""Building every point of one variant. A point that does not compile is a row, and the others go on."""

import warnings
from pathlib import Path

from kernelrank import files, sources
from kernelrank.build import programs
from kernelrank.build.nvrtc import Unit, compile_kernels
from kernelrank.config.expressions import fill
from kernelrank.config.model import Values, Variant
from kernelrank.errors import VariantError
from kernelrank.records import Build, CompiledKernel, Failure, PointBuild


def build_variant(study: str, variant: Variant, arch: str, folder: Path) -> Build:
    points = {}
    for index, (label, point) in enumerate(variant.labelled_points.items()):
        try:
            if variant.kind == "cuda":
                points[label] = _build_kernels(variant, point, arch, folder / f"point{index}")
            elif variant.program and variant.source and not variant.program.program:
                unit = Unit(variant.source, point, variant.flags, arch)
                points[label] = programs.compile_program(unit, folder / f"program{index}")
            elif variant.program:
                values = point | programs.placeholders(study, variant, label)
                points[label] = PointBuild(program=programs.program_path(variant.program, values))
            else:
                if index == 0:
                    _check_python_syntax(variant)
                points[label] = PointBuild()
        except VariantError as error:
            failed = PointBuild(failure=Failure(error.status, str(error)))
            if variant.kind == "python":
                return Build(dict.fromkeys(variant.labelled_points, failed))
            points[label] = failed
    return Build(points)


def _build_kernels(variant: Variant, point: Values, arch: str, stem: Path) -> PointBuild:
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


def _check_python_syntax(variant: Variant) -> None:
    for path in sources.variant_files(variant):
        if path.endswith(".py"):
            try:
                with warnings.catch_warnings(action="ignore"):
                    compile(files.read_text(path), path, "exec")
            except (SyntaxError, ValueError) as error:
                line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
                raise VariantError("build_failed", f"{path}:{line}: {type(error).__name__}: {reason}") from None
