"""One kernel in CUDA C++, PTX, a cubin or Mojo, or a chain of them, which kernelrank launches itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelrank.compilers.unit import INCLUDE_BY_MACRO
from kernelrank.config.place import Place
from kernelrank.config.schema import StudyEntry
from kernelrank.config.variant import Site
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds.cuda.launches import CudaKeys, Launch, check_launch, read_launches, steps
from kernelrank.kinds.native import NativeVariant
from kernelrank.kinds.native.keys import Scratch, shared_fields
from kernelrank.support import tools

if TYPE_CHECKING:
    from kernelrank.checking.runner import RunContext, Runner
    from kernelrank.kinds.native.exported import Loaded

# The suffix of each, and the tools that build it.
OTHER_LANGUAGES = {".cubin": (), ".ptx": ("ptxas",), ".mojo": ("mojo", "ptxas")}


def is_in_cpp(launch: Launch) -> bool:
    return Path(launch.source).suffix not in OTHER_LANGUAGES


@dataclass(frozen=True, kw_only=True)
class CudaVariant(NativeVariant):
    Keys = CudaKeys

    kind: str = "cuda"
    launches: list[Launch]
    scratch: dict[str, Scratch] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    compiler: str | None = None

    @classmethod
    def recognises(cls, entry: CudaKeys) -> bool:
        return bool(entry.launches) or (entry.source or "").endswith((".cu", ".cuh", *OTHER_LANGUAGES))

    @classmethod
    def own_fields(cls, entry: CudaKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        launches = read_launches(entry, place)
        own = {"constants": entry.constants, "compiler": entry.compiler, "flags": entry.flags != study.flags}
        for key in (key for key in own if own[key] and not any(map(is_in_cpp, launches))):
            raise (place / key).error(f"only a kernel in CUDA C++ has {key!r}. Remove it.")
        return {"launches": launches, "compiler": entry.compiler} | shared_fields(entry, place)

    def validate(self, entry: CudaKeys, size: str, values: Values, place: Place) -> None:
        for launch, (_, step_place) in zip(self.launches, steps(entry, place), strict=True):
            check_launch(launch, values, size, step_place)
        super().validate(entry, size, values, place)

    def described(self) -> dict[str, str]:
        several = len(self.launches) > 1
        launches = {f"launch {n}" if several else "launch": each.described() for n, each in enumerate(self.launches, 1)}
        return launches | super().described() | ({"compiler": self.compiler} if self.compiler else {})

    @property
    def runs_host_code(self) -> bool:
        return False

    def reads_can_be_listed(self) -> bool:
        return all(map(is_in_cpp, self.launches)) and not any(map(INCLUDE_BY_MACRO.search, self.texts().values()))

    def toolchain(self) -> list[str | None]:
        needed = [tool for each in self.launches for tool in OTHER_LANGUAGES.get(Path(each.source).suffix, ())]
        return [*super().toolchain(), *map(tools.identity, needed)]

    def entry_points(self) -> list[str]:
        return [self.source or "", *(launch.source for launch in self.launches)]

    def build_point(self, label: str, site: Site) -> PointBuild:
        from kernelrank.kinds.cuda.build import build_kernels

        return build_kernels(self, self.labelled_points[label], site)

    def what_runs(self, built: PointBuild, sizes: list[Values]) -> object:
        from kernelrank.kinds.cuda.build import what_runs

        return what_runs(self, built, sizes)

    def loaded(self, built: PointBuild, is_movable: bool) -> "Loaded":
        from kernelrank.kinds.cuda.runner import loaded

        return loaded(self, built)

    def open(self, given: "RunContext") -> "Runner":
        from kernelrank.kinds.cuda.runner import KernelRunner

        return KernelRunner(self, given)
