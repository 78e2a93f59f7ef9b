"""Kernels of any CUDA file to a cubin: through NVRTC, and through nvcc where NVRTC cannot."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelrank.compilers import diagnostics, nvcc, nvrtc
from kernelrank.compilers.diagnostics import Refusal
from kernelrank.compilers.flags import DEBUGGING
from kernelrank.compilers.probes import Probe, with_probe
from kernelrank.compilers.ptxas import read_resources
from kernelrank.compilers.recipes import Recipe, until_built
from kernelrank.compilers.targets import Wanted
from kernelrank.compilers.unit import Unit
from kernelrank.formats.builds import CompiledKernel, Constant, Resources
from kernelrank.support import digests, serial, tools
from kernelrank.support.errors import VariantError

# Takes the unit, the recipe, code to append, the names to look up, the cubin's path and whether to debug.
# Returns the compiler's log and the symbols of those names.
Compiler = Callable[[Unit, Recipe, str, list[str], Path, bool], tuple[str, list[str]]]

# Errors of NVRTC that nvcc had too, with a digest of the files. The next point of a sweep need not ask it again.
_confirmed: set[str] = set()


@dataclass(frozen=True)
class Cubin:
    kernels: list[CompiledKernel]  # one for each that was wanted
    warnings: list[str]


def compile_kernels(unit: Unit, wanted: Sequence[Wanted], folder: Path, constants: Sequence[str] = ()) -> Cubin:
    """What `folder` has already is not compiled again."""
    return with_probe(unit, wanted, constants, lambda probe: _cached(probe, folder))


def _cached(probe: Probe, folder: Path) -> Cubin:
    try:
        version = nvrtc.binding().getVersion() if probe.unit.compiler != "nvcc" else None
    except VariantError:
        version = None
    stem = folder / probe.unit.digest(probe.trailer("kernels.h"), probe.certain, version, tools.identity("nvcc"))
    index, cubin = stem.with_suffix(".json"), stem.with_suffix(".cubin")
    if index.exists():
        kept = serial.load(index, Cubin)
        if all(os.path.exists(kernel.cubin) for kernel in kept.kernels):
            return kept
    built = _by_either(probe, cubin)
    serial.save(index, built)
    return built


def _by_either(probe: Probe, cubin: Path) -> Cubin:
    """If both refuse, nvcc's error is the one shown: it has none of NVRTC's limits."""
    unit, first = probe.unit, None
    chosen = unit.compiler or ("nvrtc" if unit.options.nvrtc_only else None)
    if chosen != "nvcc":
        try:
            return _compile(probe, nvrtc.compile_cubin, cubin)
        except Refusal as refusal:
            first = refusal
        except VariantError as error:
            if error.status != "unavailable" or chosen or not tools.find("nvcc"):
                raise
    if first and first.key and not probe.certain:
        raise _without_nvcc(first, probe, chosen)
    if first and (chosen or not tools.find("nvcc") or _fingerprint(first, unit) in _confirmed):
        raise _without_nvcc(first, probe, chosen)
    try:
        return _compile(probe, _through_nvcc, cubin)
    except Refusal as refusal:
        _confirmed.add(_fingerprint(refusal, unit))
        failure = probe.mistake(refusal) or nvcc.failure(refusal, unit)
    if first and failure.status == "unavailable" and not nvrtc.BEYOND_IT.search(first.text):
        raise _without_nvcc(first, probe, chosen)
    raise failure


def _fingerprint(refusal: Refusal, unit: Unit) -> str:
    return digests.digest(unit.texts, unit.flags, refusal.headline)


def _without_nvcc(refusal: Refusal, probe: Probe, chosen: str | None) -> VariantError:
    unit, header = probe.unit, refusal.missing_header
    if known := probe.mistake(refusal) or diagnostics.missing_part(refusal, nvrtc.toolkit()):
        return known
    a_lost_file = header and f'"{header}"' in unit.code
    if a_lost_file or not nvrtc.BEYOND_IT.search(refusal.text):
        return diagnostics.explained(refusal, unit)
    if chosen:
        remedy = "Remove `compiler: nvrtc`" if unit.compiler else "Remove the flags that only NVRTC has"
        return VariantError("build_failed", f"NVRTC cannot build this file. {remedy}, and nvcc will.\n{refusal.text}")
    return VariantError("unavailable", f"{unit.source} needs nvcc. {tools.missing('nvcc')}\nNVRTC: {refusal.headline}")


def _through_nvcc(
    unit: Unit, recipe: Recipe, trailer: str, addresses: list[str], cubin: Path, debug: bool
) -> tuple[str, list[str]]:
    from kernelrank.compilers.elf import entry_symbols

    linked = ["-dlink", f"-L{nvcc.toolkit().root}/lib"] if recipe.relocatable and not debug else []
    log = nvcc.run(unit, recipe, trailer, ["-cubin", *linked, *(DEBUGGING if debug else ())], cubin)
    return log, entry_symbols(cubin, len(addresses))


def _compile(probe: Probe, compiler: Compiler, cubin: Path) -> Cubin:
    unit, trailer, addresses = probe.unit, probe.trailer("kernels.h"), probe.addresses()
    recipe, (log, symbols) = until_built(
        unit, lambda each: (each, compiler(unit, each, trailer, addresses, cubin, False))
    )

    def with_debugging(lines: str) -> Path:
        compiler(unit, recipe, trailer + lines, [], cubin.with_suffix(".debug"), True)
        return cubin.with_suffix(".debug")

    count, resources = len(probe.targets), read_resources(log)
    described = list(zip(symbols, probe.parameters(log, with_debugging), strict=True))
    constants = [Constant(symbol, declared) for symbol, (declared,) in described[count:]]
    kernels = [
        CompiledKernel(symbol, str(cubin), parameters, resources.get(symbol, Resources(target.name, 0)), constants)
        for target, (symbol, parameters) in zip(probe.targets, described, strict=False)
    ]
    return Cubin(kernels, diagnostics.overridden_params(log, unit) + _unfilled(probe))


def _unfilled(probe: Probe) -> list[str]:
    declarations = probe.declarations
    empty = [name for name in declarations.constants if f"&{name}" not in probe.addresses()]
    functions = [target.function for target in probe.targets if target.function] if empty else []
    used = {word for function in functions for word in declarations.words_reached(function)}
    return [
        f"Nothing fills the __constant__ {name}, so it holds zeros. Fill it with `constants: {{{name}: INPUT}}`."
        for name in empty
        if name.rpartition("::")[2] in used
    ]
