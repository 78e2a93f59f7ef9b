"""The environment variables that a result depends on. Only digests of their values are ever stored."""

import os
import re

from kernelrank.support import digests

# Read by compilers, loaders and libraries, whether or not the user's code names them.
OF_LIBRARIES = re.compile(
    r"(CUDA|CUBLAS|CUDNN|CUFFT|CUSPARSE|CUTLASS_|CUTE_|CUPY_|NCCL_|NVCC|NVRTC|PTXAS|TRITON_|TORCH|PYTORCH_|XLA_|JAX_"
    r"|NUMBA_|NPY_|OMP_|GOMP_|KMP_|MKL_|OPENBLAS_|ONEDNN_|DNNL_|ATEN_|MALLOC_|JULIA_)\w*"
    r"|NVIDIA_TF32_OVERRIDE|LD_LIBRARY_PATH|LD_PRELOAD|GLIBC_TUNABLES|PYTHON(PATH|HOME|OPTIMIZE|HASHSEED|MALLOC|_GIL)"
    r"|CC|CXX|(C|CXX|CPP|LD)FLAGS|CPATH|(C|CPLUS)_INCLUDE_PATH|LIBRARY_PATH"
)
# What differs between two shells, jobs or cards of one model, and secrets, of which not even a digest is kept.
NOISE = re.compile(
    r"_|PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|PWD|OLDPWD|TMP|TEMP|TMPDIR|COLUMNS|LINES|DISPLAY|WINDOW|WINDOWID|STY"
    r"|PS\d|COLORTERM|LS_COLORS|MAIL|CUDA_DEVICE_ORDER|TORCH_EXTENSIONS_DIR"
    r"|(TERM|TMUX|SSH_|XDG_|DBUS_|VSCODE_|SLURM|PBS_|LSB_|GITHUB_|RUNNER_|CI_|PYTEST_|SNAKEMAKE|CUDA_MPS_PIPE)\w*"
    r"|\w*(VISIBLE_DEVICES|CACHE_(DIR|PATH|HOME)|TOKEN|SECRET\w*|PASSWORD|CREDENTIALS?|(API|ACCESS|PRIVATE)_KEY\w*)"
)
# In text, a word in capitals, in quotes or after a dollar. In a compiled program, a string in capitals.
IN_TEXT = re.compile(rb"""\b[A-Z][A-Z0-9_]{0,80}\b|(?<=["'${])[A-Za-z_]\w{0,80}\b""")
IN_PROGRAM = re.compile(rb"(?<![A-Z0-9_])[A-Z][A-Z0-9_]{0,80}(?=\0)")


def snapshot() -> dict[str, str]:
    """The planner's view counts, since Snakemake and a cluster set variables of their own in each job."""
    return {name: _digest(name, value) for name, value in sorted(os.environ.items()) if not NOISE.fullmatch(name)}


def _digest(name: str, value: str) -> str:
    # A shell within a shell adds the same folders to a search path again.
    return digests.digest(ascii(list(dict.fromkeys(value.split(":"))) if name.endswith("PATH") else value))


def of_libraries(environment: dict[str, str]) -> dict[str, str]:
    return {name: digest for name, digest in environment.items() if OF_LIBRARIES.fullmatch(name)}


def words(content: bytes) -> set[str]:
    """The names by which this file might ask for a variable."""
    pattern = IN_PROGRAM if content.startswith(b"\x7fELF") else None if b"\0" in content else IN_TEXT
    return {word.decode() for word in set(pattern.findall(content))} if pattern else set()
