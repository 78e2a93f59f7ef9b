"""`trace:`, a variant that someone has profiled with nsys before."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from kernelrank.config.place import Place, existing_file
from kernelrank.config.schema import CommonKeys, StudyEntry, Text, Texts
from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Values
from kernelrank.formats.profile import ProfileAt, Profiles
from kernelrank.support.errors import KernelrankError


class TraceKeys(CommonKeys):
    trace: Texts | None = None
    range: Text | None = None
    run: Annotated[int, Field(ge=1)] | None = None


@dataclass(frozen=True)
class TraceFiles:
    paths: list[str]
    range: str | None = None
    run: int | None = None


@dataclass(frozen=True, kw_only=True)
class TraceVariant(Variant):
    Keys = TraceKeys

    kind: str = "trace"
    trace: TraceFiles

    @classmethod
    def recognises(cls, entry: TraceKeys) -> bool:
        return bool(entry.trace)

    @classmethod
    def own_fields(cls, entry: TraceKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        paths = [existing_file(path, place / "trace") for path in entry.trace or []]
        return {"trace": TraceFiles(paths, entry.range, entry.run)}

    def validate(self, entry: TraceKeys, size: str, values: Values, place: Place) -> None:
        if len(self.sizes) > 1:
            raise (place / "trace").error(f"a trace shows one size. Say which, as in `sizes: {self.sizes[-1]}`.")

    def described(self) -> dict[str, str]:
        return {"range": self.trace.range or ""}

    @property
    def imported(self) -> bool:
        return True

    def files(self) -> list[str]:
        return self.trace.paths

    def read_profiles(self) -> Profiles:
        from kernelrank.profilers.nsys.opening import read_profile

        trace, size = self.trace, self.sizes[0]
        try:
            profile = read_profile([Path(path) for path in trace.paths], trace.range, trace.run)
        except KernelrankError as error:
            return Profiles(failure=Failure("not_measured", str(error)))
        hidden = profile.graphs and profile.graphs.count
        cause = "its totals leave out the kernels of graph launches" if hidden else "it holds no GPU time"
        failure = None if profile.busy_ns else Failure("not_measured", f"{trace.paths[0]}: {cause}")
        return Profiles([ProfileAt(size, "", profile, trace.paths[0])], failure=failure)
