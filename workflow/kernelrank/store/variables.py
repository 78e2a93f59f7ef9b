"""The environment variables that a result depends on.

Results hold only digests of their values, made with a key that lies elsewhere and that only this user can read. So
whoever is given the results cannot test a guess at a password.
"""

import contextlib
import functools
import hmac
import mmap
import os
import re
import secrets
from pathlib import Path

from kernelrank.support import files

# Read by compilers, loaders and libraries, also under names that they put together.
OF_LIBRARIES = re.compile(
    r"(CUDA|CUBLAS|CUDNN|CUFFT|CUSPARSE|CUTLASS_|CUTE_|CUPY_|NCCL_|NVCC|NVRTC|PTXAS|TRITON_|TORCH|PYTORCH_|XLA_|JAX_"
    r"|NUMBA_|NPY_|OMP_|GOMP_|KMP_|MKL_|OPENBLAS_|ONEDNN_|DNNL_|ATEN_|MALLOC_|JULIA_|WGPU|VK_|LP_)\w*"
    r"|NVIDIA_TF32_OVERRIDE|LD_LIBRARY_PATH|LD_PRELOAD|GLIBC_TUNABLES|PYTHON(PATH|HOME|OPTIMIZE|HASHSEED|MALLOC|_GIL)"
    r"|CC|CXX|(C|CXX|CPP|LD)FLAGS|CPATH|(C|CPLUS)_INCLUDE_PATH|LIBRARY_PATH"
)
# No variant sees the user's value of these: the shell, Snakemake or kernelrank sets them for each job. What they
# choose, the card's model and the programs on the PATH, is held against a result directly.
SET_FOR_EACH_JOB = frozenset(
    {"_", "SHLVL", "PWD", "OLDPWD", "TMPDIR", "TMP", "TEMP", "TEMPDIR", "PATH", "KERNELRANK_SERVERS"}
    | {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "KERNELRANK_CACHE"}
)
# These tell one login, terminal or job from the next. They count like any other for code that asks for them, and are
# passed over only where nothing shows which variables are read.
OF_SESSIONS = re.compile(
    r"HOSTNAME|COLUMNS|LINES|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|WINDOWID|STY|TERM|COLORTERM|PS\d|LS_COLORS|MAIL|GPG_TTY"
    r"|TERM_(PROGRAM\w*|SESSION_ID)|TMUX(_PANE)?|SSH_(AGENT_PID|AUTH_SOCK|CLIENT|CONNECTION|TTY)|WT_SESSION|WSL_INTEROP"
    r"|MAKE(FLAGS|LEVEL)|MAKE_TERM(OUT|ERR)|MFLAGS|VIRTUAL_ENV(_PROMPT)?|INVOCATION_ID|JOURNAL_STREAM|KRB5CCNAME"
    r"|(XDG_SESSION|DBUS_SESSION|VSCODE|GNOME_TERMINAL|KONSOLE|KITTY|SLURM|PBS|GITHUB|PYTEST)_\w+"
)
KEY_BYTES = 32


@functools.cache
def _key() -> bytes:
    """Where the home folder cannot be written, it lies beside Snakemake's own state."""
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "kernelrank")
    for path in (state / "key", Path(".snakemake/kernelrank.key")):
        with contextlib.suppress(OSError):
            return files.private(path, secrets.token_bytes(KEY_BYTES))
    return secrets.token_bytes(KEY_BYTES)


def snapshot() -> dict[str, str]:
    """The planner's view counts, since Snakemake and a cluster set variables of their own in each job."""
    return {name: _digest(name, value) for name, value in sorted(os.environ.items()) if name not in SET_FOR_EACH_JOB}


def _digest(name: str, value: str) -> str:
    # A shell within a shell adds the same folders to a search path again.
    plain = ":".join(dict.fromkeys(value.split(":"))) if OF_LIBRARIES.fullmatch(name) else value
    return hmac.digest(_key(), os.fsencode(f"{name}={plain}"), "sha256").hex()[:16]


def of_libraries(environment: dict[str, str]) -> dict[str, str]:
    return {name: digest for name, digest in environment.items() if OF_LIBRARIES.fullmatch(name)}


def is_named_in(path: str, name: str) -> bool:
    """Whether this text or compiled code has the name by which it would ask for a variable. Data has none."""
    word = os.fsencode(name)
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content[:4] == b"\x7fELF":
                return content.find(word + b"\0") >= 0
            text = content[: files.MAX_TEXT_BYTES]
        return b"\0" not in text and bool(re.search(rb"\b%b\b" % re.escape(word), text))
    return False
