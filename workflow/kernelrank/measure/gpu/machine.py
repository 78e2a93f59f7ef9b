"""What this machine is. It asks NVML, which is quick and creates no CUDA context."""

import contextlib
import functools
import glob
import importlib.metadata
import itertools
import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelrank.formats.measurements import Machine
from kernelrank.support.errors import KernelrankError

# Packages whose version can change a measurement.
PACKAGES = (
    *("cupy", "cupy-cuda12x", "cupy-cuda13x", "cuda-bindings", "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"),
    *("torch", "triton", "numpy"),
)


@dataclass(frozen=True)
class Card:
    uuid: str
    name: str
    handle: Any


@functools.cache
def cards() -> list[Card]:
    """The GPUs that CUDA_VISIBLE_DEVICES leaves. A driver that is there but does not work is an error."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    listed = filter(None, map(str.strip, (visible or "").split(",")))
    names = list(itertools.takewhile(lambda name: name != "-1", listed))  # as in CUDA, -1 ends the list
    if visible is not None and not names:
        return []
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        found = [Card(pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), handle) for handle in handles]
    except pynvml.NVMLError as error:
        absent = error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        if absent and not _has_nvidia_hardware(driver_installed=error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
            return []
        raise KernelrankError(
            f"The NVIDIA driver does not work: {error}. Mend it until nvidia-smi runs (after an upgrade, reboot), "
            'or set CUDA_VISIBLE_DEVICES="" to work from recordings.'
        ) from None
    if visible is None or not found:
        return found
    return [_named_card(name, found) for name in names]


def _named_card(name: str, found: list[Card]) -> Card:
    import pynvml

    for index, card in enumerate(found):
        if name == str(index) or (name.startswith("GPU-") and card.uuid.startswith(name)):
            return card
    try:
        instance = pynvml.nvmlDeviceGetHandleByUUID(name)
        parent = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance)
        return Card(name, pynvml.nvmlDeviceGetName(instance), parent)
    except pynvml.NVMLError:
        raise KernelrankError(
            f"CUDA_VISIBLE_DEVICES names {name!r}, which is no GPU here. See nvidia-smi -L."
        ) from None


def _has_nvidia_hardware(driver_installed: bool) -> bool:
    """A container sees the host's PCI devices even when it was given no GPU, so those count only with a driver."""
    if glob.glob("/dev/nvidia[0-9]*"):
        return True
    devices = map(Path, glob.glob("/sys/bus/pci/devices/*")) if driver_installed else ()
    return any(
        (d / "vendor").read_text().startswith("0x10de") and (d / "class").read_text().startswith("0x03")
        for d in devices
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
        arch="sm_{}{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(card.handle)),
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


def alike_cards() -> list[Card]:
    """The cards that jobs are spread over: those of the first one's model, so that one key fits them all."""
    return [card for card in cards() if card.name == cards()[0].name]
