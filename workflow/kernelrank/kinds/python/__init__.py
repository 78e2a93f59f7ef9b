"""A .py file with a `run` function, on CuPy, torch or NumPy arrays."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from kernelrank.config.place import Place
from kernelrank.config.schema import (
    RunKeys,
    StudyEntry,
)
from kernelrank.config.variant import Site, Variant
from kernelrank.formats.builds import Build, Failure, PointBuild
from kernelrank.support import files
from kernelrank.support.errors import VariantError

if TYPE_CHECKING:
    from kernelrank.measure.runner import Runner, Setting


class PythonKeys(RunKeys):
    arrays: Literal["cupy", "torch", "numpy"] = "cupy"


@dataclass(frozen=True, kw_only=True)
class PythonVariant(Variant):
    Keys = PythonKeys

    kind: str = "python"
    arrays: str = "cupy"

    @classmethod
    def recognises(cls, entry: PythonKeys) -> bool:
        return (entry.source or "").endswith(".py")

    @classmethod
    def own_fields(cls, entry: PythonKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        return {"arrays": entry.arrays}

    def described(self) -> dict[str, str]:
        return {"arrays": self.arrays}

    @property
    def on_cpu(self) -> bool:
        return self.arrays == "numpy"

    def packages(self) -> list[str]:
        return sorted({*super().packages(), self.arrays})

    def build(self, site: Site) -> Build:
        try:
            _check_syntax(self.files())
        except VariantError as error:
            return Build(dict.fromkeys(self.labelled_points, PointBuild(failure=Failure(error.status, str(error)))))
        return Build({label: PointBuild() for label in self.labelled_points})

    def open(self, setting: "Setting") -> "Runner":
        from kernelrank.kinds.python.runner import PythonRunner

        return PythonRunner(self, setting)


def _check_syntax(paths: list[str]) -> None:
    for path in paths:
        if path.endswith(".py"):
            try:
                with warnings.catch_warnings(action="ignore"):
                    compile(files.read_text(path), path, "exec")
            except (SyntaxError, ValueError) as error:
                line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
                raise VariantError("build_failed", f"{path}:{line}: {type(error).__name__}: {reason}") from None
