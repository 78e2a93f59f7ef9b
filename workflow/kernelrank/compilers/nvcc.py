"""One source file to a program, through nvcc."""

import os
from pathlib import Path

from kernelrank.compilers.nvrtc import Unit, defines
from kernelrank.compilers.ptxas import read_resources
from kernelrank.formats.builds import PointBuild
from kernelrank.support import processes, tools
from kernelrank.support.errors import VariantError

# A variant's timeout is meant for one run of it; a first build of a large project takes far longer.
BUILD_TIMEOUT_S = 3600.0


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
