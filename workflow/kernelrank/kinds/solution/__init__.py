"""A solution in its problem's public format, or the reference of any problem in torch."""

import functools
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kernelrank import suites
from kernelrank.config.place import Place, existing_file
from kernelrank.config.schema import StudyEntry
from kernelrank.config.variant import Site
from kernelrank.formats.builds import Build, Failure, PointBuild
from kernelrank.kinds.python import InPythonKeys, PythonVariant
from kernelrank.suites.definitions import records
from kernelrank.support import dependencies, files
from kernelrank.support.errors import KernelrankError

if TYPE_CHECKING:
    from kernelrank.checking.runner import RunContext, Runner

# Names the folder into which the build has written the sources that a solution holds as text.
SOURCES_VARIABLE = "KERNELRANK_SOURCES"
# With no other package and none of these words, a solution can launch only torch's own kernels.
PLAIN_PACKAGES = sys.stdlib_module_names | {
    "torch",
    "numpy",
    "einops",
    "typing_extensions",
    "task",
    "utils",
    "reference",
}
OTHER_CODE = re.compile(
    r"cpp_extension|__global__|ctypes|import_module|__import__|load_library|_compile_kernel|jiterator|(?<![.\w])(exec|eval)\("
)


class SolutionKeys(InPythonKeys):
    solution: str | None = None
    reference: Literal["eager", "compiled"] | None = None


@dataclass(frozen=True, kw_only=True)
class SolutionVariant(PythonVariant):
    Keys = SolutionKeys  # type: ignore[assignment]

    kind: str = "solution"
    arrays: str = "torch"
    problem: str
    solution: str | None = None  # None: the problem's reference
    compiled: bool = False

    @classmethod
    def recognises(cls, entry: Any) -> bool:
        return bool(entry.solution or entry.reference)

    @classmethod
    def own_fields(cls, entry: Any, study: StudyEntry, place: Place) -> dict[str, Any]:
        if not (study.problem and (study.format or (study.arrays and entry.reference))):
            needs = "a public `format`. See `kernelrank import`." if entry.solution else "torch, with `arrays: torch`."
            raise place.error(f"its study needs a `problem` in {needs}")
        if entry.graph and study.format:
            raise (place / "graph").error("a study in a public format has no `graph`. Remove it.")
        if entry.source or entry.params or (entry.solution and entry.reference):
            raise place.error("give either `solution` or `reference`, with no `source` and no `params`")
        return {
            "problem": existing_file(study.problem, Place(place.path, place.lines, place.keys[:-2]) / "problem"),
            "solution": entry.solution and existing_file(entry.solution, place / "solution"),
            "compiled": entry.reference == "compiled",
        } | cls.common_fields(entry)

    def described(self) -> dict[str, str]:
        own = {"solution": self.solution} if self.solution else {"reference": "compiled" if self.compiled else "eager"}
        return own | self._described()

    @property
    def claims_kernels(self) -> bool:
        return self.solution is not None

    @property
    def can_be_exported(self) -> bool:
        return not self.dialect.format

    @property
    def is_plain_reference(self) -> bool:
        return not (self.solution or self.compiled or self.graph or self.apply)

    @property
    def is_compiled_reference(self) -> bool:
        return self.compiled

    def exported(self, site: Site, prepares: tuple[str, ...]) -> None:
        return None

    @functools.cached_property
    def has_own_kernels(self) -> bool:
        return (
            not PLAIN_PACKAGES.issuperset(self.packages())
            or self.compiles_extensions()
            or any(map(OTHER_CODE.search, self.texts().values()))
        )

    def _packed(self) -> records.Solution | None:
        """A solution in JSON. If that is broken, its build says so."""
        try:
            return records.read(self.solution, records.Solution) if self.solution and self.dialect.workloads else None
        except KernelrankError:
            return None

    def entry_points(self) -> list[str]:
        packed = self._packed()
        return [self.solution, *(packed.beside(self.solution) if packed else [])] if self.solution else []

    def texts(self) -> dict[str, str]:
        try:
            inside = packed.texts(self.solution or "") if (packed := self._packed()) else None
        except KernelrankError:
            inside = {}
        return super().texts() if inside is None else {f"{self.solution}/{path}": text for path, text in inside.items()}

    def packages(self) -> list[str]:
        texts = (text for path, text in self.texts().items() if path.endswith(".py"))
        return sorted({"torch", *(name for text in texts for name in dependencies.packages_in(text))})

    def compiles_extensions(self) -> bool:
        return bool((packed := self._packed()) and packed.is_native) or super().compiles_extensions()

    def build(self, site: Site) -> Build:
        try:
            if self.solution and self.dialect.workloads:
                for path, text in records.read(self.solution, records.Solution).texts(self.solution).items():
                    files.write(_sources(site) / path, text)
        except KernelrankError as error:
            return Build({"": PointBuild(failure=Failure("build_failed", str(error)))})
        point = super().build(site).points[""]
        return Build({"": replace(point, environment=point.environment | {SOURCES_VARIABLE: str(_sources(site))})})

    def inspect(self, site: Site) -> None:
        return

    def rehearse(self, site: Site, names: dict[str, Any] | None) -> None:
        size = next(iter(site.sizes.values()))
        suites.adapted(self.problem, self.dialect, size, "cpu").callee(self.solution, _sources(site))

    def uses_torch_compile(self) -> bool:
        return self.compiled or super().uses_torch_compile()

    def open(self, given: "RunContext") -> "Runner":
        from kernelrank.kinds.solution.own_reference import ReferenceRunner
        from kernelrank.kinds.solution.runner import SolutionRunner

        if self.dialect.model:
            return super().open(given)
        self.reuse_extensions(given)
        return (SolutionRunner if self.dialect.format else ReferenceRunner)(self, given)


def _sources(site: Site) -> Path:
    return site.folder.resolve() / "sources"
