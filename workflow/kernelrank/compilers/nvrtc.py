"""NVRTC, through CuPy's binding. It is quick and needs no toolkit, but takes only device code."""

import functools
import importlib.util
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from kernelrank.compilers import libraries
from kernelrank.compilers.diagnostics import Refusal
from kernelrank.compilers.flags import DEBUGGING
from kernelrank.compilers.recipes import Recipe, define_params
from kernelrank.compilers.unit import Unit
from kernelrank.support import files
from kernelrank.support.errors import VariantError

HEADERS = Path(__file__).parent / "headers"
STAND_IN_HEADERS = [
    spelling
    for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib")
    for spelling in (f"{name}.h", f"c{name}")
]
# Under NVRTC alone, these make int64_t `long long`. They are read with the type that it has under nvcc.
OWN_INT64_HEADERS = ("cuda/std/cstdint", "cuda_awbarrier_helpers.h", "cuda_pipeline_helpers.h")
LONG_LONG_INT64 = re.compile(r"(using u?int64_t += \w+ long) long|(typedef \w+ long) long(?= u?int64_t;)")
# From this version on NVRTC keeps a cache, and a hit prints no ptxas report.
FIRST_CACHING_VERSION = (12, 9)
# What NVRTC says of code that is right, but not for it.
BEYOND_IT = re.compile(
    r"open source file|host (?:functions|variables) are not allowed|considered a host|unrecognized option|NVRTC"
    r'|namespace "std" has no member|separate compilation|identifier "cuda\w+" is undefined'
)


def binding() -> Any:
    try:
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except Exception as error:  # beside the cuda-bindings of another CUDA, the import raises TypeError
        reason = str(error).strip().partition("\n")[0]
        raise VariantError(
            "unavailable",
            f"NVRTC cannot be loaded through CuPy ({reason}). "
            "Install kernelrank with its cuda12 or cuda13 extra; `kernelrank doctor` gives the command.",
        ) from None
    return nvrtc


def toolkit() -> libraries.Toolkit:
    return libraries.Toolkit(major=binding().getVersion()[0])


def compile_cubin(
    unit: Unit, recipe: Recipe, trailer: str, addresses: list[str], cubin: Path, debug: bool = False
) -> tuple[str, list[str]]:
    """Compile the source followed by `trailer`. Returns the log, and the symbol of each of `addresses`."""
    nvrtc = binding()
    if recipe.relocatable:
        raise Refusal("error: NVRTC cannot link relocatable device code")
    with tempfile.TemporaryDirectory(prefix="kernelrank-") as shields:
        options, defines = define_params(unit, recipe, Path(shields))
        options += _options(unit, recipe, nvrtc.getVersion()) + list(
            DEBUGGING if debug else unit.options.line_information
        )
        text = f'#include "kernelrank_always.h"\n{defines}#line 1\n{files.read_text(unit.source)}\n{trailer}'
        headers = _headers()
        program = nvrtc.createProgram(text, unit.source, list(headers.values()), [name.encode() for name in headers])
        try:
            for address in addresses:
                nvrtc.addNameExpression(program, address)
            try:
                nvrtc.compileProgram(program, options)
            except nvrtc.NVRTCError as error:
                raise Refusal(nvrtc.getProgramLog(program) or str(error)) from None
            files.write(cubin, nvrtc.getCUBIN(program))
            return nvrtc.getProgramLog(program), [nvrtc.getLoweredName(program, address) for address in addresses]
        finally:
            nvrtc.destroyProgram(program)


def _options(unit: Unit, recipe: Recipe, version: tuple[int, int]) -> list[str]:
    folders = [*unit.include_folders, *_toolkit_folders(), *libraries.header_folders(unit.system_headers, toolkit())]
    options = [*(f"-I{folder}" for folder in folders), "--ptxas-options=-v", f"-arch={recipe.arch}"]
    return options + (["--no-cache"] if version >= FIRST_CACHING_VERSION else []) + unit.options.for_nvrtc()


@functools.cache
def _headers() -> dict[str, bytes]:
    headers = dict.fromkeys(STAND_IN_HEADERS, (HEADERS / "libc.h").read_bytes())
    for name in OWN_INT64_HEADERS:
        if path := next(filter(Path.is_file, (Path(folder, name) for folder in _toolkit_folders())), None):
            headers[name] = LONG_LONG_INT64.sub(r"\1\2", path.read_text(errors="replace")).encode()
    return headers | {"kernelrank_always.h": (HEADERS / "always.h").read_bytes()}


@functools.cache
def _toolkit_folders() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = [find_nvidia_header_directory(component) for component in ("cudart", "nvcc")]
    if (cupy := importlib.util.find_spec("cupy")) and cupy.origin:  # importing it would take longer than compiling
        bundled = Path(cupy.origin).parent / "_core/include/cupy/_cccl"
        folders += [str(bundled / part) for part in ("libcudacxx", "cub", "thrust")]
    return [folder for folder in dict.fromkeys(folders) if folder and os.path.isdir(folder)]
