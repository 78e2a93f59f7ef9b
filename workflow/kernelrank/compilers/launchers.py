"""A host function of a CUDA file to a shared library that exports it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelrank.compilers import diagnostics, libraries, nvcc
from kernelrank.compilers.diagnostics import Refusal
from kernelrank.compilers.flags import DEBUGGING
from kernelrank.compilers.nvrtc import HEADERS
from kernelrank.compilers.probes import Probe, with_probe
from kernelrank.compilers.ptxas import read_resources
from kernelrank.compilers.recipes import until_built
from kernelrank.compilers.targets import Wanted
from kernelrank.compilers.unit import Unit
from kernelrank.formats.builds import CompiledLauncher, Constant, HostFunction, Resources
from kernelrank.support import files, serial
from kernelrank.support.cpp_names import short_name
from kernelrank.support.errors import VariantError

# The linker drops what the launcher does not reach, such as main(), and names what is then still undefined.
OPTIONS = (
    "-shared",
    "-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections",
    "-Xlinker=--gc-sections,--as-needed,-z,defs,--warn-unresolved-symbols",
)
UNDEFINED = re.compile(r"undefined reference to [`'](.+)'")
# The driver is there only where the GPU is, so its functions are left for the loader to find.
DRIVER_FUNCTION = re.compile(r"cu[A-Z]\w+")


@dataclass(frozen=True)
class Library:
    launcher: CompiledLauncher
    warnings: list[str]


def compile_launcher(unit: Unit, wanted: Sequence[Wanted], folder: Path, constants: Sequence[str] = ()) -> Library:
    """`wanted` is the function, and its init if it has one. What `folder` has already is not compiled again."""

    def cached(probe: Probe) -> Library:
        stem = folder / unit.digest(probe.trailer("launcher.h"), probe.certain, nvcc.path())
        index, library = stem.with_suffix(".json"), stem.with_suffix(".so")
        with files.making(library):  # points that differ only in an argument share it
            try:
                if not (index.exists() and library.exists()):
                    serial.save(index, _compile(probe, library))
            except Refusal as refusal:
                raise probe.mistake(refusal) or nvcc.failure(refusal, unit) from None
        return serial.load(index, Library)

    return with_probe(unit, wanted, constants, cached)


def _compile(probe: Probe, library: Path) -> Library:
    unit, trailer = probe.unit, probe.trailer("launcher.h")
    options = [*OPTIONS, nvcc.for_host(f"-Wl,--version-script={HEADERS / 'exports.map'}")]
    options += [option for option in nvcc.link_options(unit) if option != "-lcuda"]
    recipe, log = until_built(unit, lambda each: (each, nvcc.run(unit, each, trailer, options, library)))
    _require_defined(log, unit)

    def with_debugging(lines: str) -> Path:
        nvcc.run(unit, recipe, trailer + lines, ["-cubin", *DEBUGGING], library.with_suffix(".debug"))
        return library.with_suffix(".debug")

    count = len(probe.targets)
    exported = [(f"kernelrank_entry_{n}", each) for n, each in enumerate(probe.parameters(log, with_debugging))]
    function, *init = (HostFunction(symbol, parameters) for symbol, parameters in exported[:count])
    constants = [Constant(symbol, declared) for symbol, (declared,) in exported[count:]]
    launcher = CompiledLauncher(str(library), function, next(iter(init), None), constants, _reached(probe, log))
    return Library(launcher, diagnostics.overridden_params(log, unit))


def _require_defined(log: str, unit: Unit) -> None:
    names = [name for name in dict.fromkeys(UNDEFINED.findall(log)) if not DRIVER_FUNCTION.fullmatch(name)]
    for name in names:
        for library in libraries.LIBRARIES:
            if name.startswith(library.linked) and not libraries.shared_object(library.linked[0], nvcc.toolkit()):
                remedy = library.remedy(nvcc.toolkit().major)
                raise VariantError("unavailable", f"lib{library.linked[0]}.so was not found. {remedy}")
    if names:
        raise VariantError(
            "build_failed",
            f"{unit.source} uses {', '.join(names[:3])}{', …' if names[3:] else ''}, which it does not define. "
            "Add the source file or library that does, as in `flags: [src/util.cu, -lfoo]`.",
        )


def _reached(probe: Probe, log: str) -> list[Resources]:
    """The resources of the file's kernels that the launcher names, directly or not, and of libraries' kernels."""
    function = probe.targets[0].function
    own = {kernel.name for kernel in probe.declarations.kernels.values()}
    unreached = own - probe.declarations.words_reached(function) if function else set()
    left_out = {"kernelrank_signature", "EmptyKernel", *(unreached if unreached != own else ())}
    kernels = read_resources(log).values()
    return [each for each in kernels if short_name(each.kernel).partition("<")[0] not in left_out]
