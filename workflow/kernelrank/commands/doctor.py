"""`kernelrank doctor`: what this machine can do, and how to mend the rest."""

import argparse
import contextlib
import ctypes.util
import os
from collections.abc import Iterator
from pathlib import Path

from kernelrank.commands.options import add_config
from kernelrank.compilers import libraries, nvcc
from kernelrank.device import cards, machine
from kernelrank.device.health import Diagnosis, examine_packages
from kernelrank.device.webgpu import adapter
from kernelrank.engine import fork_server
from kernelrank.engine.worker import ForkedWorker
from kernelrank.formats import recording
from kernelrank.formats.measurements import Machine
from kernelrank.kinds import load_studies
from kernelrank.profilers.nsys import command
from kernelrank.store import keys, portable
from kernelrank.store.present import Present
from kernelrank.support import tools
from kernelrank.support.errors import KernelrankError

USES = {
    "nsys": "Without it, variants are ranked but not explained.",
    "ncu": "It is needed for `counters: true`.",
    "nvcc": "It is needed for launchers, torch extensions, and .cu files with host code.",
    "ptxas": "It is needed for PTX and Mojo variants.",
    "mojo": "It is needed for Mojo variants.",
    "compute-sanitizer": "Without it, a variant with a memory fault can be selected.",
}
COMMON_LIBRARIES = ("CUB and Thrust", "cuBLAS", "cuRAND")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(options: argparse.Namespace) -> int:
    diagnoses = examine(options.config)
    for diagnosis in diagnoses:
        print(f"{diagnosis.state:<8}{diagnosis.subject:<19}{diagnosis.detail}")
    return int(any(diagnosis.state == "broken" for diagnosis in diagnoses))


def examine(config: str) -> list[Diagnosis]:
    try:
        here = machine.describe()
        unusable = cards.census().unusable if here.gpu else []
        found = [_gpu(here), *(Diagnosis("absent", "GPU", text) for text in unusable)]
    except KernelrankError as error:
        here, found = machine.describe(with_gpu=False), [Diagnosis("broken", "GPU", str(error))]
    return [*found, *examine_packages(here), *_tools(here), _webgpu(), _following(), *_project(config)]


def _gpu(here: Machine) -> Diagnosis:
    if here.gpu:
        return Diagnosis(
            "ok", "GPU", f"{len(cards.alike_cards())} × {here.gpu}, driver {here.driver} for CUDA {here.cuda}"
        )
    hidden = " CUDA_VISIBLE_DEVICES hides all of them." if "CUDA_VISIBLE_DEVICES" in os.environ else ""
    return Diagnosis("absent", "GPU", f"none, so GPU studies come from their recordings.{hidden}")


def _tools(here: Machine) -> Iterator[Diagnosis]:
    for tool, use in USES.items():
        path = tools.find(tool)
        if not path:
            yield Diagnosis("absent", tool, f"{tools.missing(tool)} {use}")
        elif tool == "nsys":
            yield Diagnosis("ok", tool, f"{command.version(path)} at {path}")
            folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
            if not ctypes.util.find_library("dw") and not any(
                os.path.exists(f"{folder}/libdw.so.1") for folder in folders
            ):
                yield Diagnosis(
                    "absent", "libdw", "nsys may need it to write a report (Debian: libdw1; RHEL: elfutils-libs)."
                )
        elif tool == "nvcc":
            yield from _nvcc(path, here)
        else:
            yield Diagnosis("ok", tool, path)


def _nvcc(path: str, here: Machine) -> Iterator[Diagnosis]:
    toolkit = nvcc.toolkit()
    if toolkit.major is None:
        yield Diagnosis("absent", "nvcc", f"{path} does not run, or has no host compiler. Install g++.")
    elif here.cuda and toolkit.major > int(here.cuda.partition(".")[0]):
        yield Diagnosis("absent", "nvcc", f"{path} is for CUDA {toolkit.major}, and the driver only for {here.cuda}.")
    else:
        yield Diagnosis("ok", "nvcc", f"CUDA {toolkit.major} at {path}")
    for library in (each for each in libraries.LIBRARIES if each.title in COMMON_LIBRARIES):
        folder = libraries.header_folder(library, toolkit)
        yield Diagnosis("ok" if folder else "absent", library.title, folder or library.remedy(toolkit.major))


def _webgpu() -> Diagnosis:
    found, detail = adapter.probe()
    return Diagnosis("ok" if found else "absent", "WebGPU", detail if found else f"For WGSL variants: {detail}")


def _following() -> Diagnosis:
    with contextlib.closing(ForkedWorker(fork_server.for_libraries([]), Path(os.devnull), followed=True)) as worker:
        why = worker.accesses().unfiltered
    if why:
        return Diagnosis(
            "absent",
            "seccomp",
            f"Only what Python reads can be followed ({why}), so programs and launchers are measured in every run.",
        )
    return Diagnosis("ok", "seccomp", "what a run reads can be followed")


def _project(config: str) -> Iterator[Diagnosis]:
    if not os.path.exists(config):
        yield Diagnosis("absent", "configuration", f"there is no {config} here. `kernelrank init DIR` makes a project.")
        return
    try:
        studies = load_studies(config)
        yield Diagnosis("ok", "configuration", f"{config}: {', '.join(studies)}")
        for name, study in studies.items():
            if saved := recording.manifest(study.recording):
                variants = [variant for variant in study.variants.values() if not variant.imported]
                stale = [
                    v.name
                    for v in variants
                    if saved.keys.get(v.name) != keys.variant_key(study, v)
                    or portable.changed_files(saved, v.name, Present())
                ]
                detail = f"{name}: {saved.machine.gpu}, {saved.date[:10]}"
                remedy = f"; out of date for {', '.join(stale)}. On a GPU, run the report and `kernelrank record`."
                yield Diagnosis("absent" if stale else "ok", "recording", detail + (remedy if stale else ""))
    except KernelrankError as error:
        yield Diagnosis("broken", "configuration", str(error))
