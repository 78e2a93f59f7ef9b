"""A .py file with a `run` function, on CuPy, torch or NumPy arrays."""

import contextlib
import os
import shutil
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from kernelrank.compilers import libraries
from kernelrank.config.place import Place
from kernelrank.config.schema import (
    RunKeys,
    Seconds,
    StudyEntry,
)
from kernelrank.config.variant import Site, Variant
from kernelrank.formats.builds import Build
from kernelrank.support import files, tools

if TYPE_CHECKING:
    from kernelrank.measure.runner import Runner, Setting


class PythonKeys(RunKeys):
    arrays: Literal["cupy", "torch", "numpy"] = "cupy"
    build_timeout: Seconds | None = None


@dataclass(frozen=True, kw_only=True)
class PythonVariant(Variant):
    Keys = PythonKeys

    kind: str = "python"
    arrays: str = "cupy"
    build_timeout_s: float | None = None

    @classmethod
    def recognises(cls, entry: PythonKeys) -> bool:
        return (entry.source or "").endswith(".py")

    @classmethod
    def own_fields(cls, entry: PythonKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        return {"arrays": entry.arrays, "build_timeout_s": entry.build_timeout}

    def described(self) -> dict[str, str]:
        return {"arrays": self.arrays}

    @property
    def on_cpu(self) -> bool:
        return self.arrays == "numpy"

    def packages(self) -> list[str]:
        return sorted({*super().packages(), self.arrays})

    def compiles_extensions(self) -> bool:
        paths = (path for path in self.files() if path.endswith(".py"))
        return any("cpp_extension" in files.read_text(path) for path in paths)

    def toolchain(self) -> list[str | None]:
        """Files that `cuda.load` or an extension compiles may need these."""
        compiles = self.compiles_extensions() or any(path.endswith((".cu", ".cuh")) for path in self.files())
        ninja = shutil.which("ninja") or shutil.which("ninja", path=os.path.dirname(sys.executable))
        return [tools.identity("nvcc"), ninja and "ninja", *libraries.installed()] if compiles else []

    def build(self, site: Site) -> Build:
        from kernelrank.kinds.python.build import build_python

        return build_python(self, site)

    def open(self, setting: "Setting") -> "Runner":
        from kernelrank.kinds.python import extensions
        from kernelrank.kinds.python.runner import PythonRunner

        if extensions.FINISHED_VARIABLE in setting.build.environment:
            os.environ.update(setting.build.environment)  # torch reads CUDA_HOME on import
            with contextlib.suppress(ImportError):  # the variant's own import will say so
                extensions.install()
        return PythonRunner(self, setting)
