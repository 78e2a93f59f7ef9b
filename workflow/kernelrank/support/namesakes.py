"""A project's folder that has the name of an installed package. Python would see only the package.

transformers installs one called `kernels`, and that is where projects keep theirs. So the package gets the folder as a
further place for its modules, and both `kernels.gemm` and `from kernels import get_kernel` work.
"""

import os
import sys
from importlib import machinery
from typing import Any


class _Finder:
    folders: frozenset[str] = frozenset()

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> machinery.ModuleSpec | None:
        spec = machinery.PathFinder.find_spec(name) if path is None and name in _Finder.folders else None
        return spec if spec and _widen(spec) else None


def _widen(spec: machinery.ModuleSpec) -> bool:
    places, folder = spec.submodule_search_locations, os.path.abspath(spec.name)
    if not (spec.origin and isinstance(places, list)) or folder in places:
        return False
    places.append(folder)
    return True


def share_names() -> None:
    """For the folders of the working directory, with the packages that have been imported and those that will be."""
    _Finder.folders = frozenset(entry.name for entry in os.scandir() if entry.is_dir())
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(machinery.PathFinder), _Finder)
    for name in _Finder.folders & sys.modules.keys():
        if spec := getattr(sys.modules[name], "__spec__", None):
            _widen(spec)
