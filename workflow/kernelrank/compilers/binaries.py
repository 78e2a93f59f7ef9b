"""A kernel that another compiler has made: PTX, which is assembled here, or a cubin."""

import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from elftools.common.exceptions import ELFError

from kernelrank.compilers import elf
from kernelrank.compilers.flags import capability
from kernelrank.compilers.ptxas import read_resources
from kernelrank.formats.builds import CompiledKernel, Layout, Parameter
from kernelrank.support import digests, dtypes, files, processes, tools
from kernelrank.support.code_text import without_c_comments
from kernelrank.support.cpp_names import bracketed, demangle, split_list
from kernelrank.support.errors import OTHER_GPU, VariantError, suggestion

PTX_FLOATS = {"f16": "__half", "f32": "float", "f64": "double"}
TOO_NEW = re.compile(r"Unsupported \.version|is not defined for option|higher than default SM version")


def from_ptx(source: str, kernel: str | None, arch: str, folder: Path, text: str | None = None) -> CompiledKernel:
    """`text` is the PTX, where the source is in another language."""
    text = files.read_text(source) if text is None else text
    code = without_c_comments(text)
    target = re.search(r"\.target\s+(sm_\d+a)\b", code)
    if target and capability(target[1]) != capability(arch):
        raise VariantError("unavailable", f"{source} runs only on {target[1]}, and this GPU is {arch}")
    cubin = folder / f"{digests.digest(text, arch)}.cubin"
    log = _assemble(source, text, target[1] if target else arch, cubin)
    found = _kernel(source, kernel, cubin)
    listed = re.search(rf"\.entry\s+{re.escape(found.symbol)}\s*\(([^)]*)\)", code)
    declared = [each for each in listed[1].split(",") if each.strip()] if listed else []
    parameters = [_as_declared(*pair) for pair in zip(found.parameters, declared, strict=True)]
    return replace(found, parameters=parameters, resources=read_resources(log).get(found.symbol, found.resources))


def from_cubin(source: str, kernel: str | None, arch: str, folder: Path) -> CompiledKernel:
    cubin = folder / f"{digests.file_digest(source)}.cubin"
    files.write(cubin, files.read_bytes(source))
    try:
        made_for, found = elf.capability_of(cubin), _kernel(source, kernel, cubin)
    except ELFError:
        raise VariantError("build_failed", f"{source} is no cubin. `nvcc -cubin` makes one.") from None
    if made_for // 10 != capability(arch) // 10 or made_for > capability(arch):
        raise VariantError("unavailable", f"{source} was made for sm_{made_for}, and this GPU is {arch}")
    return found


def _assemble(source: str, text: str, arch: str, cubin: Path) -> str:
    if not (ptxas := tools.find("ptxas")):
        raise VariantError("unavailable", tools.missing("ptxas"))
    with tempfile.TemporaryDirectory(prefix="kernelrank-") as scratch:
        copy, made, log = (Path(scratch, name) for name in ("kernel.ptx", "kernel.cubin", "log"))
        files.write(copy, text)
        finished = processes.run([ptxas, "-v", "-lineinfo", f"-arch={arch}", str(copy), "-o", str(made)], log, None)
        said = files.read_text(log).replace(str(copy), source if source.endswith(".ptx") else f"the PTX of {source}")
        if finished.code:
            is_elsewhere = TOO_NEW.search(said) or OTHER_GPU.search(said)
            cause = f"this ptxas, or this GPU ({arch}), is too old for it.\n" if is_elsewhere else ""
            raise VariantError("unavailable" if is_elsewhere else "build_failed", cause + said.strip())
        files.write(cubin, made.read_bytes())
    return said


def _kernel(source: str, wanted: str | None, cubin: Path) -> CompiledKernel:
    """By its symbol, or by its name in C++ with or without its types."""
    entries = elf.entries(cubin)
    names = {symbol: _name_and_types(symbol)[0] for symbol in entries}
    matches = [each for each in entries if wanted in (None, each, names[each], demangle(each))]
    if len(matches) != 1:
        shown = list(entries if len(set(names.values())) < len(names) else names.values())
        has = f"has {', '.join(shown)}" if entries else "has no kernel"
        hint = suggestion(wanted, shown) if wanted else ""
        raise VariantError("build_failed", f"{os.path.normpath(source)} {has}. Name one with `kernel:`. {hint}".strip())
    sizes, resources = entries[matches[0]]
    types = _name_and_types(matches[0])[1]
    parameters = [_of_size(size, types[at] if len(types) == len(sizes) else "") for at, size in enumerate(sizes)]
    return CompiledKernel(matches[0], str(cubin), parameters, resources)


def _name_and_types(symbol: str) -> tuple[str, list[str]]:
    plain = demangle(symbol).removeprefix("void ")
    for start, end in list(bracketed(plain, "("))[-1:]:
        return plain[:start], split_list(plain[start + 1 : end])
    return plain, []


def _of_size(size_bytes: int, c_type: str) -> Parameter:
    """A cubin has only the size, unless the symbol spells out the type."""
    if c_type in dtypes.SCALARS or dtypes.pointee(c_type):
        return Parameter(None, c_type)
    if size_bytes in (1, 2, 4, 8):
        return Parameter(None, f".b{8 * size_bytes}")
    return Parameter(None, c_type or f".b8[{size_bytes}]", layout=Layout(size_bytes))


def _as_declared(parameter: Parameter, declaration: str) -> Parameter:
    """Compilers number their parameters, and people name them."""
    name, words = declaration.split()[-1].partition("[")[0], re.findall(r"\.(\w+)", declaration)
    kind = next(word for word in words if re.fullmatch(r"[busf]\d+", word))
    if parameter.type.startswith(".") and "[" not in declaration:
        parameter = Parameter(None, "void*" if "ptr" in words else PTX_FLOATS.get(kind, f".{kind}"))
    return replace(parameter, name=None if re.search(r"_param_\d+$", name) else name)
