"""One .cu file to a cubin, through CuPy's NVRTC binding."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelrank.compilers.declarations import Declarations, read_declarations
from kernelrank.compilers.ptxas import read_resources
from kernelrank.formats.builds import CompiledKernel, Parameter, Resources
from kernelrank.formats.measurements import Values
from kernelrank.support import dependencies, digests, files
from kernelrank.support.cpp_names import demangle
from kernelrank.support.errors import VariantError

# Instantiated with each kernel's type, so that its mangled name spells out the parameters with typedefs resolved.
PROBE = "kernelrank_signature"
PROBE_SOURCE = f"\ntemplate <class Kernelrank_Type> __global__ void {PROBE}() {{}}\n"
STAND_IN_HEADERS = [
    spelling.encode()
    for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib")
    for spelling in (f"{name}.h", f"c{name}")
]
# From this version on NVRTC keeps a cache, and a hit prints no ptxas report.
FIRST_CACHING_VERSION = (12, 9)
MAX_MESSAGE_LINES = 24


@dataclass(frozen=True)
class Unit:
    """One compilation."""

    source: str
    params: Values
    flags: list[str]
    arch: str

    @functools.cached_property
    def include_folders(self) -> list[str]:
        return [os.path.dirname(self.source) or ".", ".", *dependencies.include_folders(self.flags)]

    @functools.cached_property
    def declarations(self) -> Declarations:
        return read_declarations(self.source, self.include_folders)

    def only_kernel(self) -> str:
        names = list(self.declarations.kernels)
        if len(names) != 1:
            found = f"has {len(names)} kernels ({', '.join(names)})" if names else "shows no __global__ function"
            raise VariantError("build_failed", f"{self.source} {found}. Name the one to launch with `kernel:`.")
        return names[0]

    def digest(self, kernels: list[str]) -> str:
        contents = [
            digests.file_digest(path) for path in dependencies.with_dependencies([self.source], self.include_folders)
        ]
        return digests.digest(contents, self.params, self.flags, self.arch, kernels, binding().getVersion())


def binding() -> Any:
    try:
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except Exception as error:  # beside the cuda-bindings of another CUDA, the import raises TypeError
        reason = str(error).strip().partition("\n")[0]
        raise VariantError(
            "unavailable",
            f"NVRTC cannot be loaded through CuPy ({reason}). "
            "Install kernelrank with its cuda12 or cuda13 extra; `pip check` names packages that do not match.",
        ) from None
    return nvrtc


def macros(params: Values, declared_names: set[str]) -> Values:
    """The params that the preprocessor gets, as it gets them."""
    usable = {name: value for name, value in params.items() if name not in declared_names}
    return {name: int(value) if isinstance(value, bool) else value for name, value in usable.items()}


def defines(params: Values, declared_names: set[str]) -> list[str]:
    return [f"-D{name}={value}" for name, value in macros(params, declared_names).items()]


def compile_kernels(unit: Unit, kernels: list[str], cubin: Path) -> dict[str, CompiledKernel]:
    """Write the cubin. `kernels` are C++ names such as "gemm<64, 64>", and the keys of the result."""
    nvrtc = binding()
    stand_in = (Path(__file__).parent / "libc.h").read_bytes()
    text = files.read_text(unit.source) + PROBE_SOURCE
    program = nvrtc.createProgram(text, unit.source, [stand_in] * len(STAND_IN_HEADERS), STAND_IN_HEADERS)
    try:
        for kernel in kernels:
            nvrtc.addNameExpression(program, kernel)
            nvrtc.addNameExpression(program, _probe(kernel))
        try:
            nvrtc.compileProgram(program, _options(unit, nvrtc.getVersion()))
        except nvrtc.NVRTCError as error:
            raise VariantError("build_failed", _errors(nvrtc.getProgramLog(program), unit) or str(error)) from None
        files.write(cubin, nvrtc.getCUBIN(program))
        resources = read_resources(nvrtc.getProgramLog(program))
        compiled = {}
        for kernel in kernels:
            symbol = nvrtc.getLoweredName(program, kernel)
            types = _parameter_types(demangle(nvrtc.getLoweredName(program, _probe(kernel))))
            names = unit.declarations.kernels.get(kernel.partition("<")[0].rpartition("::")[2].strip(), [])
            names = names if len(names) == len(types) else [None] * len(types)
            parameters = [Parameter(name, c_type) for name, c_type in zip(names, types, strict=True)]
            compiled[kernel] = CompiledKernel(
                symbol, str(cubin), parameters, resources.get(symbol, Resources(kernel, 0))
            )
        return compiled
    finally:
        nvrtc.destroyProgram(program)


def _probe(kernel: str) -> str:
    return f"{PROBE}<decltype(&{kernel})>"


def _options(unit: Unit, version: tuple[int, int]) -> list[str]:
    options = [f"-I{folder}" for folder in (*unit.include_folders, *_toolkit_headers())]
    options += ["--ptxas-options=-v", *defines(unit.params, unit.declarations.declared_names)]
    options += ["--no-cache"] if version >= FIRST_CACHING_VERSION else []
    if not any(flag.lstrip("-").startswith(("arch", "gpu-architecture")) for flag in unit.flags):
        options.append(f"-arch={unit.arch}")
    # NVRTC always optimises and rejects the -O3 that people bring along from nvcc.
    return options + [flag for flag in unit.flags if not re.fullmatch(r"-O[123]", flag)]


@functools.cache
def _toolkit_headers() -> list[str]:
    import cupy
    from cuda.pathfinder import find_nvidia_header_directory

    bundled = Path(cupy.__file__).parent / "_core/include/cupy/_cccl"
    folders = [find_nvidia_header_directory(component) for component in ("cudart", "nvcc")]
    folders += [str(bundled / part) for part in ("libcudacxx", "cub", "thrust")]
    return [folder for folder in dict.fromkeys(folders) if folder and os.path.isdir(folder)]


def _parameter_types(probe_name: str) -> list[str]:
    """From "void probe<void (*)(float const*, int)>()"."""
    inside = probe_name[probe_name.index("(*)(") + 4 : probe_name.rindex(")>")]
    types, depth = [""], 0
    for character in inside:
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            types.append("")
        else:
            types[-1] += character
    return [c_type.strip() for c_type in types if c_type]


def _errors(log: str, unit: Unit) -> str:
    """The compiler's errors, without its warnings and without the echoes that the probe adds."""
    messages = [part.strip() for part in re.split(r"\n(?=\S)", log) if re.search(r"error|fatal", part.split("\n")[0])]
    own = [text for text in messages if "__nv_name_map" not in text and "detected in the compilation" not in text]
    if messages and not own:
        names = ", ".join(unit.declarations.kernels)
        return (
            f"{unit.source}: `kernel:` does not name one kernel of this file, which has: {names}. "
            f'A template needs its arguments, as in "gemm<{{BM}}, {{BN}}>".\n{messages[0]}'
        )
    return "\n".join("\n".join(own or [log.strip()]).splitlines()[:MAX_MESSAGE_LINES])
