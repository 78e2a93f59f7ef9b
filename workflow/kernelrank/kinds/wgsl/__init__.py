"""WGSL through wgpu: one entry point that kernelrank dispatches itself, or a Python file that makes several."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kernelrank.config import expressions
from kernelrank.config.model import TIMESTAMPS
from kernelrank.config.place import Place, located
from kernelrank.config.schema import Dimensions, RunKeys, StudyEntry
from kernelrank.config.variant import Site, Variant
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds.native.keys import Arguments
from kernelrank.kinds.python import Arrays, PythonVariant

if TYPE_CHECKING:
    from kernelrank.checking.runner import RunContext, Runner


class WgslKeys(RunKeys):
    kernel: str | None = None
    threads: Dimensions | None = None
    grid: Dimensions | None = None
    args: Arguments | None = None


class WgpuKeys(RunKeys):
    arrays: Arrays | None = None


@dataclass(frozen=True, kw_only=True)
class OnWebGpu(Variant):
    @staticmethod
    def require_arrays(study: StudyEntry, place: Place) -> None:
        if study.model or study.site:
            raise place.error("a model's tensors cannot be handed to WGSL")

    @property
    def device(self) -> str:
        return "webgpu"

    @property
    def clocks(self) -> tuple[str, ...]:
        """Timestamps do not agree with CUDA's events, so they are a clock of their own."""
        return TIMESTAMPS, "end_to_end"

    @property
    def needs_gpu(self) -> bool:
        return False

    @property
    def may_use_gpu(self) -> bool:
        return False

    @property
    def can_be_exported(self) -> bool:
        return False

    def remarks(self) -> list[str]:
        return ["Not profiled: WGSL has no trace, since nsys sees Vulkan's calls but not the dispatches."]

    def packages(self) -> list[str]:
        return sorted({*super().packages(), "wgpu"})

    def toolchain(self) -> list[str | None]:
        from kernelrank.device.webgpu import adapter

        return [adapter.probe()[1]]


@dataclass(frozen=True, kw_only=True)
class WgslVariant(OnWebGpu):
    Keys = WgslKeys

    kind: str = "wgsl"
    kernel: str | None = None
    threads: list[str] | None = None
    grid: list[str] | None = None
    args: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def recognises(cls, entry: WgslKeys) -> bool:
        return (entry.source or "").endswith(".wgsl")

    @classmethod
    def own_fields(cls, entry: WgslKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        cls.require_arrays(study, place)
        if bool(entry.threads) == bool(entry.grid):
            raise place.error("a WGSL kernel needs either `threads:` or `grid:`")
        if isinstance(entry.args, list):
            raise (place / "args").error("expected a mapping from the shader's names, as in {src: x}")
        for name, given in (entry.args or {}).items():
            with located(place / "args" / name):
                for text in given if isinstance(given, list) else [given]:
                    if not isinstance(text, str):
                        raise expressions.ExpressionError("expected a name, an expression, or a list for a vector")
                    expressions.parse(text)
        return {"kernel": entry.kernel, "threads": entry.threads, "grid": entry.grid, "args": entry.args or {}}

    def validate(self, entry: WgslKeys, size: str, values: Values, place: Place) -> None:
        with located(place / ("grid" if self.grid else "threads")):
            self.extent(values)

    def extent(self, values: Values) -> list[list[int] | None]:
        """Its threads and its grid, of which it has one."""
        return [[expressions.whole(t, values) for t in texts] if texts else None for texts in (self.threads, self.grid)]

    def described(self) -> dict[str, str]:
        extent = f"grid {self.grid}" if self.grid else f"threads {self.threads}"
        described = {"dispatch": "; ".join(filter(None, (self.kernel, extent))), "args": str(self.args or "")}
        return {name: text.replace("'", "") for name, text in described.items()}

    def reads_can_be_listed(self) -> bool:
        return True

    def build_point(self, label: str, site: Site) -> PointBuild:
        from kernelrank.kinds.wgsl.kernel import check_point

        check_point(self, self.labelled_points[label], site)
        return PointBuild()

    def open(self, given: "RunContext") -> "Runner":
        from kernelrank.kinds.wgsl.runners import ShaderRunner

        return ShaderRunner(self, given)


@dataclass(frozen=True, kw_only=True)
class WgpuVariant(OnWebGpu, PythonVariant):
    Keys = WgpuKeys  # type: ignore[assignment]

    kind: str = "wgpu"
    arrays: str = "wgpu"

    @classmethod
    def recognises(cls, entry: Any) -> bool:
        return entry.arrays == "wgpu" and super().recognises(entry)

    @classmethod
    def own_fields(cls, entry: Any, study: StudyEntry, place: Place) -> dict[str, Any]:
        cls.require_arrays(study, place)
        return {}

    def inspect(self, site: Site) -> None:
        from kernelrank.device.webgpu import adapter

        super().inspect(site)
        adapter.adapter()

    def open(self, given: "RunContext") -> "Runner":
        from kernelrank.kinds.wgsl.runners import WgpuRunner

        return WgpuRunner(self, given)
