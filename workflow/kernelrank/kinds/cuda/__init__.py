"""One kernel of a .cu file, or a chain of them, which kernelrank launches itself."""

import shlex
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kernelrank.config.place import Place
from kernelrank.config.schema import (
    StudyEntry,
)
from kernelrank.config.variant import Site, Variant
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds.cuda.launches import (
    CudaKeys,
    Launch,
    Scratch,
    check_launch,
    check_scratch,
    read_launches,
    read_scratch,
    steps,
)
from kernelrank.support import dependencies

if TYPE_CHECKING:
    from kernelrank.measure.runner import Runner, Setting


@dataclass(frozen=True, kw_only=True)
class CudaVariant(Variant):
    Keys = CudaKeys

    kind: str = "cuda"
    launches: list[Launch]
    scratch: dict[str, Scratch] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)

    @classmethod
    def recognises(cls, entry: CudaKeys) -> bool:
        return bool(entry.launches) or (entry.source or "").endswith((".cu", ".cuh"))

    @classmethod
    def own_fields(cls, entry: CudaKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        return {"launches": read_launches(entry, place), "scratch": read_scratch(entry, place), "flags": entry.flags}

    def validate(self, entry: CudaKeys, size: str, values: Values, place: Place) -> None:
        for launch, (_, step_place) in zip(self.launches, steps(entry, place), strict=True):
            check_launch(launch, values, size, step_place)
        for name, scratch in self.scratch.items():
            check_scratch(scratch, values, size, place / "scratch" / name)

    def described(self) -> dict[str, str]:
        several = len(self.launches) > 1
        launches = {f"launch {n}" if several else "launch": each.described() for n, each in enumerate(self.launches, 1)}
        return launches | {"flags": shlex.join(self.flags)}

    def remarks(self) -> list[str]:
        zeroed = any(scratch.start == "zero" for scratch in self.scratch.values())
        return ["Its scratch is zeroed before each run, and that is not timed."] if zeroed else []

    @property
    def runs_host_code(self) -> bool:
        return False

    def entry_points(self) -> list[str]:
        return [self.source or "", *(launch.source for launch in self.launches)]

    def include_folders(self) -> list[str]:
        return dependencies.include_folders(self.flags)

    def build_point(self, label: str, site: Site) -> PointBuild:
        from kernelrank.kinds.cuda.build import build_kernels

        stem = site.folder / f"point{list(self.labelled_points).index(label)}"
        return build_kernels(self, self.labelled_points[label], site.arch, stem)

    def open(self, setting: "Setting") -> "Runner":
        from kernelrank.kinds.cuda.runner import KernelRunner

        return KernelRunner(self, setting)
