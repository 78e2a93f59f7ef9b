"""summary.json: all that the pages show. Stored summaries must keep opening, so a new field needs a default."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kernelrank.formats.builds import Resources
from kernelrank.formats.measurements import BROKEN_PROBLEM, Conditions, Machine, Screened, Shapes, Values
from kernelrank.formats.profile import Profile
from kernelrank.formats.searches import Search
from kernelrank.formats.sites import Applied, Step
from kernelrank.support import serial
from kernelrank.support.errors import KernelrankError, Status, unknown
from kernelrank.support.serial import Real

FORMAT = 1

Interval = tuple[Real, Real]
Origin = Literal["measured", "recorded", "imported"]
TargetStatus = Literal["pass", "fail", "inconclusive", "not_measured"]
Verdict = Literal["success", "partial", "failed", "inconclusive"]


@dataclass(frozen=True)
class Breakdown:
    """One iteration under the profiler. Time that kernels share is divided among them."""

    kernels_ns: dict[str, Real]
    copy_ns: Real
    idle_ns: float | None
    launches: Real

    @property
    def busy_ns(self) -> float:
        return sum(self.kernels_ns.values()) + self.copy_ns


@dataclass
class SizeResult:
    median_ms: Real
    samples: int = 0
    interval_ms: Interval | None = None
    speedup: float | None = None
    speedup_interval: Interval | None = None
    rank: int | None = None
    point: str = ""
    params: Values = field(default_factory=dict)
    clocks_ms: dict[str, Real] = field(default_factory=dict)
    clock_intervals_ms: dict[str, Interval] = field(default_factory=dict)
    graph_calls: int = 0  # behind its `steady` time, each with buffers of its own
    host_ms: float | None = None  # what a call costs the host, which the GPU's clocks leave out
    quantiles_ms: list[Real] = field(default_factory=list)  # at 5, 25, 50, 75 and 95%
    rates: dict[str, Real] = field(default_factory=dict)  # "bytes", "flops" and "items", per second
    roofline: float | None = None
    bound: str | None = None  # "memory" or "compute"
    memory_bytes: int | None = None
    energy_j: float | None = None
    power_w: float | None = None
    conditions: Conditions | None = None  # of a program
    metrics: dict[str, list[Real]] = field(default_factory=dict)
    breakdown: Breakdown | None = None
    profiler_overhead: float | None = None
    saving_ms: float | None = None  # of a model's step, over the same variant without `apply`
    saving_error_ms: float | None = None  # half of its 95% interval
    predicted_saving_ms: float | None = None
    tuned: dict[str, dict[str, str]] = field(default_factory=dict)  # kernel -> Triton's key -> the config that it chose


@dataclass(frozen=True)
class PointResult:
    label: str
    params: Values
    status: Status
    message: str = ""
    sizes: dict[str, Screened] = field(default_factory=dict)
    resources: list[Resources] = field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    """A line of a study's history."""

    date: str
    variant: str
    key: str
    status: Status
    message: str = ""
    final_ms: float | None = None
    format: int = 1


@dataclass
class Description:
    """What a variant's entry and source say of it."""

    kind: str = ""
    idea: str = ""
    files: list[str] = field(default_factory=list)  # its own source first
    lines_of_code: int | None = None
    techniques: list[str] = field(default_factory=list)
    entry: dict[str, str] = field(default_factory=dict)
    key: str = ""
    earlier_failures: list[Attempt] = field(default_factory=list)


@dataclass
class VariantResult:
    status: Status
    message: str = ""
    checked: bool = False
    peer: bool = False
    rank: int | None = None
    final_ms: float | None = None
    final_interval_ms: Interval | None = None
    speedup: float | None = None
    speedup_interval: Interval | None = None
    sizes: dict[str, SizeResult] = field(default_factory=dict)  # from the smallest to the largest
    profile: Profile | None = None
    profile_size: str | None = None
    trace: str | None = None
    points: list[PointResult] = field(default_factory=list)
    resources: list[Resources] = field(default_factory=list)
    error: float | None = None
    tolerance: str = ""
    checked_sizes: list[str] = field(default_factory=list)
    harder_cases: int = 0  # that it passed
    sanitized: bool = False
    on_cpu: bool = False
    prepares: list[str] = field(default_factory=list)  # what it works on outside its time
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    about: Description = field(default_factory=Description)
    fell_back: bool = False  # a benchmark's solution that launches only library kernels
    counters_report: str | None = None  # the .ncu-rep
    search: Search | None = None
    applied: dict[str, Applied] = field(default_factory=dict)  # by the site's study
    adapter: str = ""  # WebGPU's, if it was timed on one


@dataclass(frozen=True)
class TargetResult:
    metric: str
    target: str
    actual: float | None
    status: TargetStatus
    interval: Interval | None = None
    unit: str = ""  # of `actual`: "x", "ms", "B", "share", "B/s", "FLOP/s", "items/s", or none
    reason: str = ""  # why it is not measured
    variant: str | None = None
    over: str | None = None
    kind: str = ""  # the metric's key in the configuration
    sizes: list[str] = field(default_factory=list)  # that `actual` comes from
    clock: str | None = None  # if the target names one


@dataclass(frozen=True)
class GapRow:
    name: str
    slower_ns: Real
    faster_ns: Real
    difference_ns: Real


@dataclass(frozen=True)
class Cause:
    """A counter in which two variants differ. Causes overlap, so they do not add up."""

    name: str
    slower: Real
    faster: Real
    unit: str  # "B", "share", or none for a count
    explains_ns: Real  # an estimate


@dataclass(frozen=True)
class Gap:
    """Where the difference between two variants went. The rows sum to `difference_ns`."""

    slower: str
    faster: str
    size: str
    difference_ns: Real
    rows: list[GapRow]
    sentence: str
    causes: list[Cause] = field(default_factory=list)  # the one that explains most comes first


@dataclass(frozen=True)
class Choice:
    """The best right variant at one size."""

    variant: str
    params: Values = field(default_factory=dict)
    gain: float | None = None  # its speedup over the selected variant there
    faster_peer: str | None = None


@dataclass
class StudyResult:
    origin: Origin
    machine: Machine
    baseline: str
    selected: str | None
    verdict: Verdict
    targets: list[TargetResult]
    variants: dict[str, VariantResult]
    date: str | None = None
    sizes: dict[str, Values] = field(default_factory=dict)  # from the smallest to the largest
    check_sizes: dict[str, Values] = field(default_factory=dict)
    final_sizes: list[str] = field(default_factory=list)
    calls: dict[str, Real] = field(default_factory=dict)  # by size. With them, the Final is the mean time of a call.
    rank_by: str = "cold"
    tie: Real = 0.01
    time_budget_s: float | None = None
    timing_s: float | None = None
    noise_floor: float | None = None
    tie_ms: float | None = None  # less than this is a tie too, since the variants had processes of their own
    ceilings: dict[str, Real] = field(default_factory=dict)
    conditions: Conditions | None = None
    categories: dict[str, str] = field(default_factory=dict)
    doubt: str = ""  # why the selected variant's time may be too good to be true
    gaps: list[Gap] = field(default_factory=list)  # the selected variant's first
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str | None = None
    definition: str = ""
    shapes: dict[str, Shapes] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # path -> text
    suite: str = ""
    by_size: dict[str, Choice] = field(default_factory=dict)
    site_of: str | None = None  # the model's study, if this one is of a part of it
    site: str = ""
    steps: dict[str, Step] = field(default_factory=dict)  # of a model, by size

    def variant(self, name: str) -> VariantResult:
        if name not in self.variants:
            raise KernelrankError(unknown("variant", name, self.variants))
        return self.variants[name]

    @property
    def timed_on(self) -> str:
        """The GPU, and any adapter that is another device. Empty if there was only the CPU."""
        gpu, adapters = self.machine.gpu, dict.fromkeys(variant.adapter for variant in self.variants.values())
        others = (each for each in adapters if each and not each.startswith(f"{gpu},"))
        return " and ".join(filter(None, (gpu, *others)))

    def in_rank_order(self) -> list[tuple[str, VariantResult]]:
        def place(item: tuple[str, VariantResult]) -> tuple[bool, bool, bool, float]:
            return item[1].status != "ok", item[1].rank is None, not item[1].sizes, item[1].final_ms or 0.0

        return sorted(self.variants.items(), key=place)

    @property
    def broken_problem(self) -> str:
        """Why the problem fails, if that is why nothing is ranked."""
        messages = (each.message for each in self.variants.values() if each.message.startswith(BROKEN_PROBLEM))
        return "" if self.selected else next(messages, "")

    @property
    def rival(self) -> str | None:
        """What the selected variant is held against: the baseline, or else the best of the others."""
        others = [name for name, variant in self.in_rank_order() if variant.rank and name != self.selected]
        return self.baseline if self.baseline in others else next(iter(others), None)


@dataclass(frozen=True)
class Score:
    """Of one variant's name over a suite. Shares are of all its problems."""

    right: Real
    fast_1: Real  # right, and ranked ahead of the baseline
    fast_2: Real  # and more than twice as fast
    geometric_mean: float | None  # of the speedups of those that are right
    fell_back: int
    disputed: int  # on which the format's own check has another verdict
    right_by_suite: float | None = None  # by that check, which tries no harder inputs


@dataclass(frozen=True)
class SuiteResult:
    studies: list[str]
    best: Score  # of each problem's best solution
    variants: dict[str, Score]


@dataclass
class Summary:
    format: int
    studies: dict[str, StudyResult]
    kernelrank: str = ""
    suites: dict[str, SuiteResult] = field(default_factory=dict)

    def study(self, name: str) -> StudyResult:
        if name not in self.studies:
            raise KernelrankError(unknown("study", name, self.studies))
        return self.studies[name]


def load_summary(path: str | Path) -> Summary:
    return serial.load(path, Summary, FORMAT)


def combine(summaries: list[Summary]) -> Summary:
    """Side by side, each ranked on its own. A study that several have is named after its machine."""
    named = [item for summary in summaries for item in summary.studies.items()]
    uses, studies = Counter(name for name, _ in named), dict[str, StudyResult]()
    for index, (name, study) in enumerate(named, 1):
        title = f"{name} on {study.timed_on or study.machine.cpu}" if uses[name] > 1 else name
        studies[f"{title} ({index})" if title in studies else title] = study
    return Summary(FORMAT, studies, ", ".join(dict.fromkeys(summary.kernelrank for summary in summaries)))


def ranking_records(summary: Summary) -> Iterator[dict[str, Any]]:
    """One flat record for each variant."""
    for study_name, study in summary.studies.items():
        for name, variant in study.in_rank_order():
            low, high = variant.speedup_interval or (None, None)
            yield {
                **{"study": study_name, "variant": name, "status": variant.status, "rank": variant.rank},
                **{"final_ms": variant.final_ms, "speedup": variant.speedup, "speedup_low": low, "speedup_high": high},
                **{"selected": name == study.selected, "baseline": name == study.baseline, "peer": variant.peer},
                **{"checked": variant.checked, "origin": study.origin, "gpu": study.machine.gpu},
                "message": " ".join(variant.message.split()),
                **{
                    f"{size}_ms" if size != "final" else "size_final_ms": at.median_ms
                    for size, at in variant.sizes.items()
                },
            }
