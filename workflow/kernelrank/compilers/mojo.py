"""A Mojo function to PTX, with no GPU and no `main` of the user's."""

import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kernelrank.compilers.binaries import from_ptx
from kernelrank.formats.builds import CompiledKernel, Parameter
from kernelrank.formats.measurements import Values
from kernelrank.support import dependencies, digests, dtypes, files, processes, tools
from kernelrank.support.cpp_names import bracketed, split_list
from kernelrank.support.errors import VariantError, suggestion

DRIVER = Path(__file__).with_name("driver.mojo")
# The driver prints the function's name with its types behind this, and then the PTX.
MARK = "// kernelrank: "
ELEMENT = re.compile(r"SIMD\[DType\.(\w+), (\d+)\]")
OTHER_NAMES = {"int": "int64", "uint": "uint64"}
MAX_MESSAGE_LINES = 30
# Nothing about the user's code is sent anywhere.
QUIET = {"MODULAR_TELEMETRY_ENABLED": "false", "MODULAR_CRASH_REPORTING_ENABLED": "false"}


class Function(NamedTuple):
    compile_time: list[str]
    arguments: list[str]


def from_mojo(source: str, kernel: str | None, point: Values, arch: str, folder: Path, kept: Path) -> CompiledKernel:
    """The PTX stays in `kept` under a digest of all that went into it, for hosts without the compiler too."""
    functions = _functions(files.read_text(source))
    if (name := kernel or next(iter(functions), "")) not in functions or (not kernel and len(functions) > 1):
        has = f"has the functions {', '.join(functions)}" if functions else "has no function but main"
        hint = suggestion(kernel, functions) if kernel else ""
        raise VariantError("build_failed", f"{source} {has}. Name one with `kernel:`. {hint}".strip())
    texts = [files.read_text(path) for path in dependencies.with_dependencies([source])]
    path, compiler = kept / f"{digests.digest(texts, name, point, arch)}.ptx", tools.identity("mojo")
    stamp = f"// compiler {digests.digest(compiler)}\n"
    if compiler and not (path.exists() and files.read_text(path).startswith(stamp)):
        files.write(path, stamp + _compiled(source, name, functions[name], point, arch))
    if not path.exists():
        raise VariantError("unavailable", tools.missing("mojo"))
    text = files.read_text(path)
    built = from_ptx(source, None, arch, folder, text)
    types = _types(text.partition(MARK)[2].partition("\n")[0])
    names = ["out" if each == "out_" else each for each in functions[name].arguments]  # `out` is a keyword
    if not len(names) == len(types) == len(built.parameters):
        return built
    return replace(built, parameters=[_typed(*each) for each in zip(built.parameters, names, types, strict=True)])


def _compiled(source: str, name: str, function: Function, point: Values, arch: str) -> str:
    given = ", ".join(f"{each}={point[each]}" for each in function.compile_time if each in point)
    values = {"module": Path(source).stem, "name": name, "kernel": f"{name}[{given}]" if given else name}
    with tempfile.TemporaryDirectory(prefix="kernelrank-") as scratch:
        driver, log = Path(scratch, "kernelrank_driver.mojo"), Path(scratch, "log")
        files.write(driver, files.read_text(DRIVER).format(arch=arch, mark=MARK, **values))
        command = [tools.find("mojo") or "", "run", "--disable-warnings", "--target-accelerator", arch]
        command += ["-I", os.path.dirname(source) or ".", "-I", ".", *(f"-D{k}={v}" for k, v in point.items())]
        finished, said = processes.run([*command, str(driver)], log, None, os.environ | QUIET), files.read_text(log)
    if finished.code or MARK not in said:
        lines = [line for line in said.replace(os.getcwd() + "/", "").splitlines() if "Imported from" not in line]
        message = re.sub(
            rf"{re.escape(str(driver))}:\d+:\d+",
            f"{source}, as {values['kernel']}",
            "\n".join(lines[:MAX_MESSAGE_LINES]),
        )
        raise VariantError("build_failed", message or f"mojo {finished.describe()}")
    text = said[said.index(MARK) :]
    symbol = re.search(r"\.entry\s+(\S+?)\(", text)
    # Mojo's symbol is some seventy letters of hash, and would stand in every table of the report.
    return text.replace(symbol[1], f"{name}_mojo") if symbol else text


def _outermost(text: str) -> tuple[list[str], str]:
    """The items inside the bracket that the text opens with, and the rest of it."""
    start, end = next(bracketed(text, text[:1]), (0, 0))
    return split_list(text[start + 1 : end]), text[end + 1 :]


def _functions(text: str) -> dict[str, Function]:
    def names(items: list[str]) -> list[str]:
        return [item.partition(":")[0].split()[-1].strip("`") for item in items if ":" in item]

    found, text = {}, re.sub(r'(?s:""".*?""")|#.*', "", text)
    for match in re.finditer(r"^(?:def|fn) +(?!main\b)(\w+) *(?=[\[(])", text, re.MULTILINE):
        rest = text[match.end() :]
        compile_time, rest = _outermost(rest) if rest.startswith("[") else ([], rest)
        found[match[1]] = Function(names(compile_time), names(_outermost(rest.lstrip())[0]))
    return found


def _types(linkage_name: str) -> list[str]:
    """Those of the arguments, with all aliases resolved."""
    rest = linkage_name[len(re.split(r"[\[(]", linkage_name)[0]) :]
    return _outermost(_outermost(rest)[1] if rest.startswith("[") else rest)[0]


def _typed(parameter: Parameter, name: str, mojo_type: str) -> Parameter:
    """A number or a pointer gets the type that it would have in C++, and so the same checks."""
    element, is_pointer = ELEMENT.search(mojo_type), mojo_type.startswith("::Pointer[")
    c_type = element and dtypes.c_type(OTHER_NAMES.get(element[1], element[1]))
    if c_type and element and (is_pointer or (mojo_type == f"::{element[0]}" and element[2] == "1")):
        return Parameter(name, c_type + "*" * is_pointer)
    return replace(parameter, name=name)
