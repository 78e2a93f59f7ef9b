"""Which CUDA's packages suit a machine, and the commands that install them.

The Makefile runs this file before anything is installed, so it imports only the standard library.
"""

import platform
import re
import shlex
import subprocess
import sys

# CUDA 13 builds for no card before Turing, and CUDA 12's NVRTC for none of these.
OLDEST_FOR_13, ONLY_IN_13 = 75, (103, 110, 121)
# For Arm, PyPI has a torch with CUDA only for CUDA 13.
TORCH_FOR_ARM_12 = "https://download.pytorch.org/whl/cu126", "https://download.pytorch.org/whl/cu128"
FIRST_BLACKWELL = 100
# An older pip, such as Python 3.11's own, cannot go back to the release of cuda-toolkit that torch asks for.
PIP_FOR_TORCH = "pip>=23.3"


def cuda_major(driver: str | None, capability: int | None) -> int:
    """`driver` is the newest CUDA that it supports, such as "12.8"; `capability` is 86 for sm_86."""
    if capability in ONLY_IN_13:
        return 13
    new_driver = driver is not None and int(driver.partition(".")[0]) >= 13
    return 13 if new_driver and (capability or OLDEST_FOR_13) >= OLDEST_FOR_13 else 12


def torch_index(major: int, capability: int | None) -> list[str]:
    """pip's options for a torch with CUDA."""
    if major == 12 and platform.machine() == "aarch64":
        return ["--extra-index-url", TORCH_FOR_ARM_12[(capability or 0) >= FIRST_BLACKWELL]]
    return []


def pip(*arguments: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", *arguments])


def command(major: int, capability: int | None, torch: bool = False, without: tuple[str, ...] = ()) -> str:
    """Both extras are named together, since torch alone would bring the packages of another CUDA."""
    extras = [f"kernelrank[cuda{major},gpu{major}]", *torch_index(major, capability)]
    steps = [pip("install", PIP_FOR_TORCH)] if torch else []
    steps += [pip("uninstall", "--yes", *without)] if without else []
    return " && ".join([*steps, pip("install", *(extras if torch else [f"kernelrank[cuda{major}]"]))])


def _asked(*options: str) -> str:
    try:
        return subprocess.run(["nvidia-smi", *options], capture_output=True, text=True, check=False).stdout
    except OSError:
        return ""


def main() -> None:
    """Prints the CUDA to install for, or with an argument, pip's options for the torch of that CUDA."""
    driver = re.search(r"CUDA (?:UMD )?Version\s*: *(\d+\.\d+)", _asked())
    card = re.search(r"^(\d+)\.(\d)\s*$", _asked("--query-gpu=compute_cap", "--format=csv,noheader"), re.MULTILINE)
    capability = int(card[1] + card[2]) if card else None
    if sys.argv[1:]:
        print(*torch_index(int(sys.argv[1]), capability))
    else:
        print(cuda_major(driver[1] if driver else None, capability))


if __name__ == "__main__":
    main()
