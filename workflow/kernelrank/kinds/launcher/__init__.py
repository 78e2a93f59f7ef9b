"""`function:`, a host function of a .cu file, which launches the work itself."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kernelrank.compilers.flags import read_flags
from kernelrank.config.place import Place, existing_file, located, require_placeholders
from kernelrank.config.schema import StudyEntry
from kernelrank.config.variant import Site
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds.native import NativeVariant
from kernelrank.kinds.native.keys import NativeKeys, Scratch, names_in, shared_fields

if TYPE_CHECKING:
    from kernelrank.checking.runner import RunContext, Runner
    from kernelrank.kinds.native.exported import Loaded


class LauncherKeys(NativeKeys):
    function: str | None = None
    init: str | None = None


@dataclass(frozen=True, kw_only=True)
class LauncherVariant(NativeVariant):
    Keys = LauncherKeys

    kind: str = "launcher"
    function: str
    init: str | None = None
    args: list[Any] | dict[str, Any] | None = None
    scratch: dict[str, Scratch] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)

    @classmethod
    def recognises(cls, entry: LauncherKeys) -> bool:
        return bool(entry.function)

    @classmethod
    def own_fields(cls, entry: LauncherKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        if not entry.source:
            raise place.error("a launcher needs `source:`, the .cu file that has its function")
        if entry.compiler == "nvrtc":
            raise (place / "compiler").error("NVRTC cannot build host code. Remove this key.")
        for key, name in (("function", entry.function), ("init", entry.init)):
            require_placeholders([name or ""], entry.params, place / key)
        with located(place / "args"):
            names_in(entry.args)
        for path in read_flags(entry.flags).sources:
            existing_file(path, place / "flags")
        return {"function": entry.function, "init": entry.init, "args": entry.args} | shared_fields(entry, place)

    def described(self) -> dict[str, str]:
        return {"function": self.function, "init": self.init or ""} | super().described()

    def remarks(self) -> list[str]:
        return super().remarks() + ([f"Its {self.init}() runs first, and is not timed."] if self.init else [])

    def entry_points(self) -> list[str]:
        return [*super().entry_points(), *read_flags(self.flags).sources]

    def build_point(self, label: str, site: Site) -> PointBuild:
        from kernelrank.kinds.launcher.build import build_launcher

        return build_launcher(self, self.labelled_points[label], site)

    def what_runs(self, built: PointBuild, sizes: list[Values]) -> object:
        from kernelrank.kinds.launcher.build import what_runs

        return what_runs(self, built, sizes)

    def loaded(self, built: PointBuild, is_movable: bool) -> "Loaded":
        from kernelrank.kinds.launcher.runner import loaded

        return loaded(self, built, is_movable)

    def open(self, given: "RunContext") -> "Runner":
        from kernelrank.kinds.launcher.runner import LauncherRunner

        return LauncherRunner(self, given)
