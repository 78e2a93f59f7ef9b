"""Building `command:` variants, with nvcc or with the user's own commands."""

import os
import sys
from pathlib import Path

from kernelrank import layout, processes, sources, tools
from kernelrank.build.nvrtc import Unit, defines
from kernelrank.build.ptxas import read_resources
from kernelrank.config.expressions import fill
from kernelrank.config.model import Program, Values, Variant
from kernelrank.errors import Status, VariantError
from kernelrank.records import PointBuild

# A variant's timeout is meant for one run of it; a first build of a large project takes far longer.
BUILD_TIMEOUT_S = 3600.0


def placeholders(study: str, variant: Variant, label: str) -> Values:
    """What a program's commands may name besides sizes and params."""
    build_dir = layout.build_dir(study, variant.name) / (layout.slug(label) if label else "")
    return {"build_dir": str(build_dir.resolve()), "python": sys.executable}


def environment(program: Program, values: Values, base: dict[str, str]) -> dict[str, str]:
    """`base` with the variant's `env:`. A name with no value is passed on from kernelrank's own environment."""
    passed_on = {name: os.environ[name] for name, text in program.env.items() if text is None and name in os.environ}
    return base | passed_on | {name: fill(text, values) for name, text in program.env.items() if text is not None}


def program_path(program: Program, values: Values) -> str | None:
    """`program:` is looked for in the working directory, then in the variant's `cwd`."""
    if not program.program:
        return None
    path = fill(program.program, values)
    return os.path.abspath(path if os.path.exists(path) else os.path.join(fill(program.cwd or "", values), path))


def run_build_commands(study: str, variant: Variant, log: Path) -> str:
    """Run `build:` for every point, and return a digest of what it made."""
    program = variant.program
    assert program is not None
    digests = []
    for label, point in variant.labelled_points.items():
        values = point | placeholders(study, variant, label)
        Path(str(values["build_dir"])).mkdir(parents=True, exist_ok=True)
        cwd = fill(program.cwd, values) if program.cwd else None
        for words in program.build:
            command = [fill(word, values) for word in words]
            finished = processes.run(command, log, BUILD_TIMEOUT_S, environment(program, values, dict(os.environ)), cwd)
            if finished.code != 0:
                status: Status = "unavailable" if finished.code == 127 else "build_failed"
                raise VariantError(status, f"`{' '.join(words)}` {finished.describe()}")
        path = program_path(program, values)
        if not path or not os.path.isfile(path):
            raise VariantError("build_failed", f"the build succeeded, but did not make {program.program}")
        digests.append(sources.file_digest(path))
    return sources.digest(digests)


def compile_program(unit: Unit, executable: Path) -> PointBuild:
    nvcc = tools.find("nvcc")
    if not nvcc:
        raise VariantError("unavailable", tools.missing("nvcc"))
    command = [nvcc, "-O3", "-Xptxas=-v", "-I.", "-o", str(executable), os.path.join(".", unit.source)]
    command += defines(unit.params, unit.declarations.declared_names)
    if not any(flag.lstrip("-").startswith(("arch", "gpu-architecture", "gencode", "generate")) for flag in unit.flags):
        command.append(f"-arch={unit.arch}")
    finished = processes.run(command + unit.flags, executable.with_suffix(".log"), BUILD_TIMEOUT_S)
    if finished.code != 0:
        raise VariantError("build_failed", f"nvcc {finished.describe()}")
    return PointBuild(resources=list(read_resources(finished.output).values()), program=str(executable))
