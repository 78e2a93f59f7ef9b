"""Whose a file is: the user's, part of something installed, or nothing that a result depends on."""

import functools
import glob
import os
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from kernelrank.store import layout, release
from kernelrank.support import tools

Owner = Literal["user", "installed", "nobody"]

# What compilers and graphics drivers cache, wherever it lies, and what Python, git and Snakemake keep for themselves.
GENERATED = re.compile(
    r"/(__pycache__|\.git|\.snakemake|\.triton|\.cupy|\.nv|\.ccache|torchinductor_[^/]*|torch_extensions"
    r"|GLCache|(mesa_shader_cache|radv_builtin_shaders)\w*|AMD/VkCache"
    r"|\.cache/(s?ccache|torch/kernels|numba)|[^/]*\.(dist|egg)-info)(/|$)|\.cpython-[^/]*\.pyc$"
)
COMPILER_CACHES = (
    *("TRITON_CACHE_DIR", "TRITON_DUMP_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "NUMBA_CACHE_DIR", "CCACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH", "JAX_COMPILATION_CACHE_DIR"),
    *("SCCACHE_DIR", "CUTE_DSL_CACHE_DIR", "TILELANG_CACHE_DIR", "PYTHONPYCACHEPREFIX"),
    *("__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR"),
)
PACKAGES = re.compile(r"/(site-packages|dist-packages|node_modules)/")
# Devices, the system's own sockets and index of libraries, and what CUDA and kernelrank use to work side by side.
MACHINE_STATE = re.compile(
    r"/(proc|sys)/|/dev/(?!shm/)|/dev/shm/(cuda[._]|sem\.)|/etc/ld\.so\.cache|/tmp/nvidia-mps"
    r"|(/var)?/run/(nvidia|nscd|systemd)|.*/kernelrank-[^/]*\.(lock|turn|seat\d+)/$|.*/kernelrank-(servers|scratch)-"
)
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt", "/nix", "/snap")
TOOLKIT_PROGRAMS = ("nvcc", "compute-sanitizer")


def _prefixes(folders: Iterable[str | Path]) -> tuple[str, ...]:
    spellings = (spell(folder) for folder in folders for spell in (os.path.abspath, os.path.realpath))
    return tuple({os.path.join(spelling, "") for spelling in spellings})


class Owners:
    def __init__(self, made: Path | None) -> None:
        """`made` is where the variant's `build:` commands work: the one part of the results that is the user's."""
        self._project = os.path.join(os.getcwd(), "")
        self._made, self._results = _prefixes([made] if made else []), _prefixes([layout.RESULTS])
        caches = filter(None, map(os.environ.get, COMPILER_CACHES))
        self._own, self._caches = _prefixes([release.PACKAGE]), self._beside_project(_prefixes(caches))
        # `pip install --target` makes a folder of any name.
        targets = [entry for entry in sys.path if entry and glob.glob("*.dist-info", root_dir=entry)]
        toolkits = [Path(tool).resolve().parent.parent for tool in map(tools.find, TOOLKIT_PROGRAMS) if tool]
        self._environments = self._beside_project(_prefixes([sys.prefix, sys.base_prefix, *targets, *toolkits]))
        self._home = os.path.join(os.path.expanduser("~"), "")
        self._temporary = _prefixes([tempfile.gettempdir(), "/tmp", "/var/tmp"])
        self._system = _prefixes(SYSTEM)
        self.identify = functools.cache(self._identify)

    @staticmethod
    def shared(made: Path | None) -> "Owners":
        """One that remembers its answers, for as long as the working directory and the environment stay."""
        return _shared(made, os.getcwd(), tuple(os.environ.items()), tuple(sys.path))

    def _beside_project(self, prefixes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(prefix for prefix in prefixes if not self._project.startswith(prefix))

    def _identify(self, path: str) -> tuple[str, Owner]:
        """Its name is relative if it is the user's and in the project, even if it was reached through a link."""
        if (owner := self.of(path)) != "user":
            return path, owner
        roots = dict.fromkeys(self._results, str(layout.RESULTS)) | {self._project: ""}
        for spelling in (path, os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))):
            for root, name in roots.items():
                if (spelling + "/").startswith(root):
                    return os.path.normpath(os.path.join(name, spelling[len(root) :])), self.of(spelling)
        return path, owner

    def of(self, path: str) -> Owner:
        within, inside = path + "/", (path + "/").startswith(self._project)
        own_part = path[len(self._project) - 1 :] if inside else path
        in_package = PACKAGES.split(own_part + "/")[1:]  # Poetry and uv keep whole environments in their caches
        if GENERATED.search(f"/{in_package[-1][:-1]}" if in_package else own_part) or within.startswith(self._own):
            return "nobody"
        if within.startswith(self._caches) and not in_package:
            return "nobody"
        if within.startswith(self._made):
            return "user"
        for results in self._results:
            if within.startswith(results) and layout.OWN_PARTS.match(within[len(results) :]):
                return "nobody"
        if in_package or within.startswith(self._environments):
            return "installed"
        if inside:
            return "user"
        return "nobody" if MACHINE_STATE.match(within) else "installed" if within.startswith(self._system) else "user"

    def is_common(self, folder: str) -> bool:
        """Whether things come and go in it that have nothing to do with a variant."""
        within = os.path.join(os.path.abspath(folder), "")
        return within in self._temporary or any(each.startswith(within) for each in (self._project, self._home))


@functools.lru_cache(maxsize=4)
def _shared(made: Path | None, *_: object) -> Owners:
    return Owners(made)
