"""What this machine is: its GPU, its CPU and the software that can change a measurement."""

import contextlib
import importlib.metadata
import platform
import re
from pathlib import Path

from kernelrank.formats.measurements import Machine
from kernelrank.measure.gpu.cards import Card, alike_cards, cards

__all__ = ["Card", "alike_cards", "cards", "cupy_problem", "describe", "software"]

# Packages whose version can change a measurement.
PACKAGES = (
    *("cupy", "cupy-cuda12x", "cupy-cuda13x", "cuda-bindings", "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"),
    *("torch", "triton", "numpy"),
)


def software() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions


def describe(with_gpu: bool = True) -> Machine:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = model[1] if model else platform.machine()
    if not with_gpu or not cards():
        return Machine(cpu=cpu, software=software())
    import pynvml

    card = cards()[0]
    cuda = pynvml.nvmlSystemGetCudaDriverVersion()
    memory = None
    with contextlib.suppress(pynvml.NVMLError):
        memory = pynvml.nvmlDeviceGetMemoryInfo(card.handle).total
    return Machine(
        gpu=card.name,
        arch="sm_{}{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(card.board)),
        gpu_memory_bytes=memory,
        driver=pynvml.nvmlSystemGetDriverVersion(),
        cuda=f"{cuda // 1000}.{cuda % 1000 // 10}",
        cpu=cpu,
        software=software(),
    )


def cupy_problem(machine: Machine) -> str | None:
    """Why CuPy cannot be used here, if it cannot."""
    builds = [name for name in machine.software if name.startswith("cupy")]
    if not builds:
        return "CuPy is not installed. Install kernelrank with its cuda12 or cuda13 extra."
    if len(builds) > 1:
        return f"{' and '.join(builds)} are both installed and overwrite each other. Uninstall both, and install one."
    return None
