"""Finding compilers and profilers, which are often installed but not on the PATH."""

import functools
import glob
import os
import re
import shutil
import sys

NSIGHT_SYSTEMS = ("/opt/nvidia/nsight-systems*/*/bin", "{cuda}/nsight-systems*/bin", "/usr/lib/nsight-systems/bin")
NSIGHT_COMPUTE = (
    *("/opt/nvidia/nsight-compute/*", "{cuda}/nsight-compute*", "{cuda}/nsight-compute/*"),
    "/usr/local/NVIDIA-Nsight-Compute*",
)
FOLDERS = {
    # Nsight Compute carries a working nsys of its own.
    "nsys": ("{cuda}/bin", *NSIGHT_SYSTEMS, *(f"{root}/host/target-linux-*" for root in NSIGHT_COMPUTE)),
    "ncu": ("{cuda}/bin", *NSIGHT_COMPUTE),
    "nvcc": ("{cuda}/bin",),
    "ptxas": ("{cuda}/bin",),
    "mojo": ("{cuda}/bin",),  # one of those roots is Python's own
    "compute-sanitizer": ("{cuda}/bin", "{cuda}/compute-sanitizer"),
}
REMEDIES = {
    "nsys": "Install Nsight Systems (https://developer.nvidia.com/nsight-systems)",
    "ncu": "Install Nsight Compute (https://developer.nvidia.com/nsight-compute)",
    "nvcc": "Install the CUDA toolkit, conda's cuda-nvcc, or for CUDA 13 `pip install 'kernelrank[nvcc13]'`",
    "ptxas": "Install the CUDA toolkit, or `pip install 'kernelrank[cuda12]'` or `'kernelrank[nvcc13]'`",
    "mojo": "Install it with `pip install 'kernelrank[mojo]'`",
    "compute-sanitizer": "Install the CUDA toolkit",
}


def variable(tool: str) -> str:
    return "KERNELRANK_" + tool.upper().replace("-", "_")


def find(tool: str) -> str | None:
    """The tool's path. Its KERNELRANK_ variable overrides the search; set but empty, it turns the tool off."""
    chosen = os.environ.get(variable(tool))
    if chosen is not None:
        return shutil.which(chosen) if chosen else None
    return shutil.which(tool) or _installed(tool)


def missing(tool: str) -> str:
    return f"{tool} was not found. {REMEDIES[tool]}, or set {variable(tool)} to its path."


def identity(tool: str) -> str | None:
    """Changes when the tool is replaced, without the cost of running it for its version."""
    path = find(tool)
    return path and f"{os.path.realpath(path)} {os.path.getsize(path)}"


def cuda_roots() -> list[str]:
    """Globs of the folders that may hold parts of CUDA: a chosen toolkit, conda, the system's, and NVIDIA's wheels."""
    roots = [glob.escape(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX") if os.getenv(name)]
    roots += [glob.escape(sys.prefix), "/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"]
    return roots + [f"{glob.escape(folder)}/nvidia/*" for folder in sys.path if os.path.isabs(folder)]


@functools.cache
def _installed(tool: str) -> str | None:
    for folder in FOLDERS[tool]:
        for root in cuda_roots():
            found = [path for path in glob.glob(f"{folder.format(cuda=root)}/{tool}") if shutil.which(path)]
            if found:
                return max(found, key=lambda path: [int(part) for part in re.findall(r"\d+", path)])
    return None
