"""The adapter that wgpu chooses on this machine, or the command that installs one."""

import functools
import json
import subprocess
import sys
from typing import Any

from kernelrank.support import installing
from kernelrank.support.errors import VariantError

PROBE_TIMEOUT_S = 60
NO_ADAPTER = (
    "Install your GPU's Vulkan driver. For AMD, Intel or the CPU, run: sudo apt install mesa-vulkan-drivers libvulkan1"
)


@functools.cache
def adapter() -> Any:
    """It starts the driver's threads, so a process that has one must not fork."""
    try:
        import wgpu
        from wgpu.backends.wgpu_native import extras
    except ImportError:
        remedy = installing.pip("install", "kernelrank[wgpu]")
        raise VariantError("unavailable", f"wgpu is not installed. Run: {remedy}") from None
    extras.set_instance_extras(backends=["Primary"])  # not OpenGL, which lacks much of WGSL
    try:
        found = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    except ValueError as error:
        raise VariantError("unavailable", f"{error} Change or unset WGPUPY_WGPU_ADAPTER_NAME.") from None
    except RuntimeError:
        raise VariantError("unavailable", f"wgpu finds no adapter. {NO_ADAPTER}") from None
    if "timestamp-query" not in found.features:
        raise VariantError("unavailable", f"{found.info['device']} has no timestamp queries. {NO_ADAPTER}")
    return found


def is_software() -> bool:
    return bool(adapter().info["adapter_type"] == "CPU")


def title() -> str:
    info = adapter().info
    return f"{info['device']}{' on the CPU' * is_software()}, through {info['backend_type']}"


@functools.cache
def probe() -> tuple[bool, str]:
    """Whether there is an adapter, and its name and driver or else the remedy. Another process asks."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import _answer; _answer()"]
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=PROBE_TIMEOUT_S, check=False)
    except subprocess.TimeoutExpired:
        return False, f"wgpu did not find an adapter in {PROBE_TIMEOUT_S} s. {NO_ADAPTER}"
    if run.returncode:
        return False, f"wgpu exits with status {run.returncode} as it looks for an adapter. {NO_ADAPTER}"
    found, text = json.loads(run.stdout.splitlines()[-1])
    return found, text


def _answer() -> None:
    try:
        print(json.dumps([True, f"{title()}; driver {adapter().info['description']}"]))
    except VariantError as error:
        print(json.dumps([False, str(error)]))
