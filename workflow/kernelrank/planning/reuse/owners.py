"""Whose a file is: the user's, part of something installed, or nothing that a result depends on."""

import glob
import os
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from kernelrank.measure.gpu import claims
from kernelrank.planning import layout, release
from kernelrank.support import tools

Owner = Literal["user", "installed", "nobody"]

# Folders that tools keep for themselves, wherever they lie, and bytecode, for which its source stands.
GENERATED = re.compile(
    r"/(__pycache__|\.git|\.snakemake|\.cache|\.triton|\.cupy|\.nv|\.ccache|torchinductor_[^/]*|torch_extensions"
    r"|[^/]*\.(dist|egg)-info)(/|$)|\.cpython-[^/]*\.pyc$"
)
PACKAGES = re.compile(r"/(site-packages|dist-packages|node_modules)/")
CACHE_VARIABLE = re.compile(r"\w*CACHE_?(DIR|PATH|HOME|PREFIX)|TORCH_EXTENSIONS_DIR|TRITON_DUMP_DIR")
MACHINE_STATE = ("/dev", "/proc", "/sys", "/etc", "/run", "/var/run", "/var/lock", "/var/cache", "/var/log")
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
        caches = [value for name, value in os.environ.items() if value and CACHE_VARIABLE.fullmatch(name)]
        self._own, self._caches = _prefixes([release.PACKAGE]), self._beside_project(_prefixes(caches))
        # `pip install --target` makes a folder of any name.
        targets = [entry for entry in sys.path if entry and glob.glob("*.dist-info", root_dir=entry)]
        toolkits = [Path(tool).resolve().parent.parent for tool in map(tools.find, TOOLKIT_PROGRAMS) if tool]
        self._environments = self._beside_project(_prefixes([sys.prefix, sys.base_prefix, *targets, *toolkits]))
        self._settings = os.path.join(os.path.expanduser("~"), ".")
        self._temporary = _prefixes([tempfile.gettempdir(), "/tmp", "/var/tmp"])
        self._system, self._state = _prefixes(SYSTEM), _prefixes(MACHINE_STATE)
        self._locks = re.compile(re.escape(os.path.abspath(claims.LOCK_FOLDER)) + r"/kernelrank-[^/]*\.\w+")

    def _beside_project(self, prefixes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(prefix for prefix in prefixes if not self._project.startswith(prefix))

    def identify(self, path: str) -> tuple[str, Owner]:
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
        in_cache = "cache" in os.path.dirname(path).lower() and path.startswith((self._settings, *self._temporary))
        if in_cache or within.startswith(self._state) or self._locks.fullmatch(path):
            return "nobody"
        return "installed" if within.startswith((self._settings, *self._system)) else "user"

    def is_common(self, folder: str) -> bool:
        """Whether things come and go in it that have nothing to do with a variant."""
        within = os.path.join(os.path.abspath(folder), "")
        return within in self._temporary or any(each.startswith(within) for each in (self._project, self._settings))
