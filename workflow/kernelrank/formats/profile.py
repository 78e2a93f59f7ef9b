"""A profile: what one trace, or one range of it, says. `kernelrank inspect --json` prints this."""

from dataclasses import dataclass, field

from kernelrank.formats.builds import Failure
from kernelrank.formats.captures import Counters
from kernelrank.formats.measurements import Check, Timing
from kernelrank.formats.searches import Search
from kernelrank.support.cpp_names import distinct_names

# The NVTX domain of the ranges that kernelrank puts around a variant.
DOMAIN = "kernelrank"
# The empty kernel that begins each point in Nsight Compute's list of launches.
MARK = "kernelrank_mark"


def iteration_range(size: str, point: str) -> str:
    return f"iteration {size} {point}".strip()


@dataclass(frozen=True, kw_only=True)
class Durations:
    count: int
    total_ns: int
    share: float | None = None
    mean_ns: float | None = None
    median_ns: float | None = None
    min_ns: int | None = None
    max_ns: int | None = None


@dataclass(frozen=True, kw_only=True)
class KernelRow(Durations):
    name: str
    exclusive_ns: float | None = None  # with time that it shares with other kernels divided among them
    threads: float | None = None  # in a launch, on average


@dataclass(frozen=True, kw_only=True)
class ApiRow(Durations):
    name: str
    waiting_ns: int | None = None


@dataclass(frozen=True, kw_only=True)
class MemoryRow:
    operation: str
    count: int
    total_ns: int | None = None
    bytes: int | None = None
    share: float | None = None
    mean_ns: float | None = None
    median_ns: float | None = None
    min_ns: int | None = None
    max_ns: int | None = None


@dataclass(frozen=True)
class RangeRow:
    name: str
    domain: str | None
    count: int
    kernel_count: int | None
    kernel_ns: int | None
    total_ns: int | None = None


TABLES = {"kernels": KernelRow, "api": ApiRow, "memory": MemoryRow, "ranges": RangeRow}


@dataclass(frozen=True)
class OperatorRow:
    """The kernels, copies and memsets that an operator launched itself."""

    name: str
    shape: str | None  # of its tensor arguments
    calls: int | None  # those that launched anything
    count: int
    total_ns: int
    share: float
    kernel: str  # that took most of this time


@dataclass(frozen=True)
class ModuleRow:
    """The kernels, copies and memsets of the modules of one class, with those of the modules inside them."""

    name: str
    calls: int | None
    count: int
    total_ns: int
    share: float
    self_ns: int  # without the modules inside
    backward_ns: int  # the part of the total that the backward pass launched


@dataclass(frozen=True)
class StepRow:
    """One step on one GPU. The times after the host's are those of a Split."""

    name: str
    pid: int
    device: int
    host_ns: int
    kernel_count: int
    elapsed_ns: int
    kernel_ns: int
    copy_ns: int
    idle_ns: int


MODEL_TABLES = {"steps": StepRow, "modules": ModuleRow, "operators": OperatorRow, "shapes": OperatorRow}


@dataclass(frozen=True)
class Graphs:
    count: int
    total_ns: int | None


@dataclass(frozen=True)
class Split:
    """Elapsed time, from the first GPU operation to the last. A copy under a kernel counts as the kernel."""

    elapsed_ns: int
    kernel_ns: int
    copy_ns: int
    idle_ns: int


@dataclass(frozen=True)
class ApiSplit:
    total_ns: int
    waiting_ns: int
    transfer_ns: int  # blocking copies, while their own data moved
    overhead_ns: int


@dataclass(frozen=True)
class Lane:
    """One process on one GPU."""

    pid: int
    device: int
    gpu: str | None
    split: Split
    kernels: list[KernelRow]
    memory: list[MemoryRow]


@dataclass(frozen=True)
class Evidence:
    table: str  # "kernels", "api", "memory" or "counters"
    row: str


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    at_stake_ns: int | None
    advice: str = ""
    estimate: bool = False
    evidence: list[Evidence] = field(default_factory=list)
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Span:
    """A bar of a timeline."""

    track: str
    kind: str  # "kernel", "copy" or "range"
    name: str
    start_ns: int
    end_ns: int


@dataclass
class Profile:
    """None stands for what the trace's format cannot tell."""

    kernels: list[KernelRow] | None = None
    api: list[ApiRow] | None = None
    memory: list[MemoryRow] | None = None
    graphs: Graphs | None = None
    ranges: list[RangeRow] | None = None
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    split: Split | None = None
    api_split: ApiSplit | None = None
    lanes: list[Lane] | None = None
    iterations: int = 1
    timeline: list[Span] | None = None
    counters: list[Counters] = field(default_factory=list)
    gpu: str | None = None
    nsys_version: str | None = None
    steps: list[StepRow] | None = None
    modules: list[ModuleRow] | None = None
    operators: list[OperatorRow] | None = None
    shapes: list[OperatorRow] | None = None

    def short_names(self) -> dict[str, str]:
        """Of its kernels. No two are equal."""
        return distinct_names(row.name for row in self.kernels or [])

    @property
    def busy_ns(self) -> float | None:
        """How long the GPU worked in one iteration."""
        if self.split:
            return (self.split.kernel_ns + self.split.copy_ns) / self.iterations
        if self.kernels is None or (self.graphs and self.graphs.count):
            return None
        return sum(row.total_ns for row in self.kernels) + sum(row.total_ns or 0 for row in self.memory or [])


@dataclass(frozen=True)
class ProfileAt:
    size: str
    point: str
    profile: Profile
    trace: str | None = None
    counters_report: str | None = None


@dataclass
class Profiles:
    """All that was parsed for one variant."""

    parts: list[ProfileAt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failure: Failure | None = None  # of a `trace:` variant

    def at(self, size: str, point: str) -> ProfileAt | None:
        return next((part for part in self.parts if (part.size, part.point) == (size, point)), None)


@dataclass
class Measurements:
    """All that a study is judged on."""

    timing: Timing
    checks: dict[str, Check] = field(default_factory=dict)
    profiles: dict[str, Profiles] = field(default_factory=dict)
    searches: dict[str, Search] = field(default_factory=dict)
