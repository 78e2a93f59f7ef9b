"""nvcc, which makes cubins, shared libraries and programs of any CUDA file."""

import functools
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from kernelrank.compilers import diagnostics, libraries
from kernelrank.compilers.declarations import Declarations, read_declarations
from kernelrank.compilers.diagnostics import Refusal
from kernelrank.compilers.ptxas import read_resources
from kernelrank.compilers.recipes import Recipe, define_params, until_built
from kernelrank.compilers.unit import Unit
from kernelrank.formats.builds import PointBuild
from kernelrank.support import files, processes, tools
from kernelrank.support.errors import VariantError

# A variant's timeout is meant for one run of it; a first build of a large project takes far longer.
BUILD_TIMEOUT_S = 3600.0
# The temporary folder's name would be in the line information, and so no two builds would be the same.
SAME_NAME = '#line 1 "kernelrank_unit.cu"'
LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)


def path() -> str:
    if nvcc := tools.find("nvcc"):
        return nvcc
    raise VariantError("unavailable", tools.missing("nvcc"))


def toolkit() -> libraries.Toolkit:
    return _toolkit_of(path())


@functools.cache
def _toolkit_of(nvcc: str) -> libraries.Toolkit:
    """Ask nvcc where its toolkit is, since what is on the PATH may be a script that starts the real one."""
    said = subprocess.run([nvcc, "--dryrun", "-E", "x.cu"], capture_output=True, text=True, check=False).stderr
    root, major = re.search(r"\$ _HERE_=(.+)", said), re.search(r"__CUDACC_VER_MAJOR__=(\d+)", said)
    return libraries.Toolkit(os.path.dirname(root[1]) if root else None, int(major[1]) if major else None)


def run(unit: Unit, recipe: Recipe, trailer: str, options: list[str], output: Path) -> str:
    """Compile the source followed by `trailer`, and return the log. `options` say what to make."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="kernelrank-", dir=output.parent) as temporary:
        folder = Path(temporary)
        command, defines = define_params(unit, recipe, folder / "shields")
        command = [path(), "-O3", "-Xptxas=-v", *command, *unit.options.compiling, *_search_options(unit), *options]
        command += [] if "-G" in options else unit.options.line_information
        command += ["-rdc=true"] if recipe.relocatable and not unit.options.relocatable else []
        if not any(option in unit.options.architectures for option in options):
            # -arch=sm_90a would also make PTX for plain sm_90, which does not have the instructions.
            command.append(f"-gencode=arch={recipe.arch.replace('sm', 'compute')},code={recipe.arch}")
        source = os.path.join(".", unit.source)
        if defines or trailer or not source.endswith(".cu"):
            source = str(folder / "kernelrank_unit.cu")
            files.write(source, f"{defines}{_included(unit.source)}\n{SAME_NAME}\n{trailer}")
        command += [source, "-o", str(folder / "output")]
        finished = processes.run(command, output.with_suffix(".log"), BUILD_TIMEOUT_S, os.environ | {"LC_ALL": "C"})
        if finished.code is None or finished.code < 0:
            raise VariantError("build_failed", f"nvcc {finished.describe()}")
        if finished.code:
            raise Refusal(finished.output)
        (folder / "output").replace(output)
    return finished.output


def _included(source: str) -> str:
    if b"\0" in files.read_bytes(source):  # UTF-16, which the host's preprocessor cannot read
        return f'#line 1 "{source}"\n{files.read_text(source)}'
    return f'#include "{source}"'


def _search_options(unit: Unit) -> list[str]:
    """A folder is searched for <headers> only if it has one, since its other files could hide those of the system."""
    beside, angled = list(dict.fromkeys([".", unit.include_folders[0]])), re.findall(r"include\s*<(.+?)>", unit.code)
    options = [f"-I{folder}" for folder in beside if any(os.path.isfile(f"{folder}/{name}") for name in angled)]
    options += [for_host(f"-iquote{folder}") for folder in beside]
    # A wheel may hold a whole toolkit of another version, so these come after nvcc's own.
    elsewhere = libraries.header_folders(unit.system_headers, toolkit())
    return options + [
        for_host(f"-idirafter{each}") for each in elsewhere if not each.startswith(f"{toolkit().root}/include")
    ]


def for_host(word: str) -> str:
    """An option for the host's compiler, which also links. nvcc splits it at commas, and hands it to a shell."""
    return "-Xcompiler=" + shlex.quote(word).replace(",", r"\,")


def link_options(unit: Unit) -> list[str]:
    """The variant's own, and NVIDIA's libraries whose headers it includes, wherever those are installed."""
    options = list(unit.options.linking)
    own_folders = [flag[2:] for flag in options if flag.startswith("-L")]
    included = filter(None, map(libraries.library_of, unit.system_headers))
    names = [*(flag[2:] for flag in options if flag.startswith("-l")), *(n for each in included for n in each.linked)]
    folders = [os.path.abspath(folder) for folder in own_folders]
    for name in filter(libraries.library_named, dict.fromkeys(names)):
        if any(os.path.exists(f"{folder}/lib{name}.so") for folder in own_folders):
            options.append(f"-l{name}")
        elif found := libraries.shared_object(name, toolkit()):
            options = [*(flag for flag in options if flag != f"-l{name}"), f"-l:{os.path.basename(found)}"]
            folders.append(os.path.dirname(found))
    if root := toolkit().root:  # nvcc looks in lib64, and its wheel has only lib
        folders.append(f"{root}/lib")
    for folder in dict.fromkeys(folders):
        options += [f"-L{folder}", for_host(f"-Wl,-rpath={folder}")]
    return options


def failure(refusal: Refusal, unit: Unit) -> VariantError:
    return diagnostics.missing_part(refusal, toolkit()) or diagnostics.explained(refusal, unit)


def preprocessed_declarations(unit: Unit) -> Declarations | None:
    """With macros expanded and #if decided. None if nvcc is not there, or cannot get that far."""
    with tempfile.TemporaryDirectory(prefix="kernelrank-") as folder:
        output = Path(folder, "unit.ii")
        try:
            until_built(unit, lambda recipe: run(unit, recipe, "\n", ["-E"], output))
        except (Refusal, VariantError):
            return None
        _, *parts = LINE_MARKER.split(output.read_text(errors="replace"))
    own = set(filter(unit.owns, set(parts[::2])))
    return read_declarations(["".join(text for name, text in zip(parts[::2], parts[1::2], strict=True) if name in own)])


def compile_program(unit: Unit, executable: Path) -> PointBuild:
    options = ["-I.", *unit.options.architectures, *link_options(unit)]
    try:
        log = until_built(unit, lambda recipe: run(unit, recipe, "", options, executable))
    except Refusal as refusal:
        raise failure(refusal, unit) from None
    resources, warnings = list(read_resources(log).values()), diagnostics.overridden_params(log, unit)
    return PointBuild(resources=resources, program=str(executable), warnings=warnings)
