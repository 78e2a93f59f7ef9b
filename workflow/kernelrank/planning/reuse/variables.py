"""The environment variables that a result depends on. Only digests of their values are ever stored."""

import os
import re

from kernelrank.support import digests
from kernelrank.support.code_text import C_SUFFIXES

# Read by compilers, loaders and libraries, whether or not the user's code names them.
OF_LIBRARIES = re.compile(
    r"(CUDA|CUBLAS|CUDNN|CUFFT|CUSPARSE|CUTLASS_|CUTE_|CUPY_|NCCL_|NVCC|NVRTC|PTXAS|TRITON_|TORCH|PYTORCH_|XLA_|JAX_"
    r"|NUMBA_|NPY_|OMP_|GOMP_|KMP_|MKL_|OPENBLAS_|ONEDNN_|DNNL_|ATEN_|MALLOC_|JULIA_)\w*"
    r"|NVIDIA_TF32_OVERRIDE|LD_LIBRARY_PATH|LD_PRELOAD|GLIBC_TUNABLES|PYTHON(PATH|HOME|OPTIMIZE|HASHSEED|MALLOC|_GIL)"
    r"|CC|CXX|(C|CXX|CPP|LD)FLAGS|CPATH|(C|CPLUS)_INCLUDE_PATH|LIBRARY_PATH"
)
# What differs between two shells, jobs or cards of one model, and secrets, of which not even a digest is kept.
NOISE = re.compile(
    r"_|PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|PWD|OLDPWD|TMP|TMPDIR|COLUMNS|LINES|DISPLAY|WINDOWID|STY|TERM"
    r"|PS\d|COLORTERM|LS_COLORS|MAIL|CUDA_DEVICE_ORDER|TORCH_EXTENSIONS_DIR"
    r"|(TERM_|TMUX|SSH_|XDG_|DBUS_|VSCODE_|SLURM|PBS_|LSB_|GITHUB_|RUNNER_|CI_|PYTEST_|SNAKEMAKE|CUDA_MPS_PIPE)\w*"
    r"|\w*(VISIBLE_DEVICES|CACHE_(DIR|PATH|HOME)|TOKEN|SECRET\w*|PASSWORD|CREDENTIALS?|(API|ACCESS|PRIVATE)_KEY\w*)"
)
# A word in quotes, after a dollar, or in capitals. In Python and C, one such as N or OUT is a constant.
QUOTED = rb"""(?:(?<=["'$])|(?<=\$\{))[A-Za-z_]\w{0,80}\b"""
IN_TEXT = re.compile(QUOTED + rb"|\b[A-Z][A-Z0-9_]{0,80}\b")
IN_CODE = re.compile(QUOTED + rb"|\b[A-Z][A-Z0-9]{0,40}_[A-Z0-9_]{1,80}\b")
IN_PROGRAM = re.compile(rb"(?<![A-Z0-9_])[A-Z][A-Z0-9_]{0,80}(?=\0)")


def snapshot() -> dict[str, str]:
    """The planner's view counts, since Snakemake and a cluster set variables of their own in each job."""
    return {name: _digest(name, value) for name, value in sorted(os.environ.items()) if not NOISE.fullmatch(name)}


def _digest(name: str, value: str) -> str:
    # A shell within a shell adds the same folders to a search path again.
    return digests.digest(ascii(list(dict.fromkeys(value.split(":"))) if name.endswith("PATH") else value))


def of_libraries(environment: dict[str, str]) -> dict[str, str]:
    return {name: digest for name, digest in environment.items() if OF_LIBRARIES.fullmatch(name)}


def words(path: str, content: bytes) -> set[str]:
    """The names by which this text or compiled program might ask for a variable."""
    pattern = IN_PROGRAM if b"\0" in content else IN_CODE if path.endswith((".py", *C_SUFFIXES)) else IN_TEXT
    return {word.decode() for word in set(pattern.findall(content))}
