"""The configuration once it has been validated: what every stage works from."""

import functools
import math
from dataclasses import dataclass, field
from typing import Literal

from kernelrank.config.expressions import Value, evaluate, whole

Values = dict[str, Value]
Kind = Literal["cuda", "python", "program", "trace"]

CLOCKS = ("cold", "hot", "end_to_end")
# The one size of a study that lists none.
DEFAULT_SIZE = "default"
# In a target, stands for the selected variant.
BEST = "best"


@dataclass(frozen=True)
class Launch:
    """One kernel launch. Dimensions and arguments are expressions."""

    source: str
    block: list[str]
    kernel: str | None = None
    threads: list[str] | None = None
    grid: list[str] | None = None
    args: list[str] | None = None
    shared_bytes: str = "0"

    def geometry(self, values: Values) -> tuple[list[int], list[int]]:
        """The grid and the block."""
        block = [whole(text, values) for text in self.block]
        if self.grid is not None:
            return [whole(text, values) for text in self.grid], block
        return grid_covering([whole(text, values) for text in self.threads or []], block), block


def grid_covering(threads: list[int], block: list[int]) -> list[int]:
    return [-(-count // max(width, 1)) for count, width in zip(threads, [*block, 1, 1], strict=False)]


@dataclass(frozen=True)
class Scratch:
    shape: list[str]
    dtype: str
    start: str


@dataclass(frozen=True)
class Metric:
    """A number that a program prints."""

    pattern: str
    unit: str | None  # a unit of time, or "per_s" for a rate


@dataclass(frozen=True)
class Program:
    command: list[str]
    build: list[list[str]] = field(default_factory=list)
    program: str | None = None
    cwd: str | None = None
    env: dict[str, str | None] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    gpu: bool | None = None  # None: not known


@dataclass(frozen=True)
class TraceFiles:
    paths: list[str]
    range: str | None = None
    run: int | None = None


@dataclass(frozen=True)
class Tolerance:
    """An element passes if |got - expected| <= atol + rtol * |expected|."""

    rtol: float
    atol: float | None = None  # None: rtol times the root mean square of the expected values


@dataclass(frozen=True)
class Variant:
    name: str
    kind: Kind
    sizes: list[str]
    timeout_s: float
    points: list[Values]
    where: str | None = None
    source: str | None = None
    arrays: str = "cupy"
    launches: list[Launch] = field(default_factory=list)
    scratch: dict[str, Scratch] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    program: Program | None = None
    trace: TraceFiles | None = None
    tolerance: Tolerance | None = None
    depends: list[str] = field(default_factory=list)
    sanitize: bool = False
    counters: bool = False
    peer: bool = False

    @property
    def on_cpu(self) -> bool:
        if self.program:
            return self.program.gpu is False
        return self.kind == "python" and self.arrays == "numpy"

    @property
    def uses_cupy(self) -> bool:
        """Whether it runs on the GPU inside kernelrank's own process."""
        return self.kind in ("cuda", "python") and not self.on_cpu

    @property
    def needs_gpu(self) -> bool:
        return self.uses_cupy or bool(self.program and self.program.gpu)

    @property
    def may_use_gpu(self) -> bool:
        """A program may, unless its entry says `gpu: false`."""
        return not (self.on_cpu or self.trace)

    @functools.cached_property
    def labelled_points(self) -> dict[str, Values]:
        """Each point by the params that vary, such as "BLOCK=128". The only point of a plain variant is ""."""
        swept = [name for name in self.points[0] if len({point[name] for point in self.points}) > 1]
        return {" ".join(f"{name}={point[name]}" for name in swept): point for point in self.points}

    def points_at(self, size: Values) -> dict[str, Values]:
        points = self.labelled_points.items()
        return {label: point for label, point in points if not self.where or evaluate(self.where, size | point)}


@dataclass(frozen=True)
class Bound:
    """What a target asks of a number, in base units: ms, bytes, per second or a plain ratio."""

    text: str
    low: float | None = None
    high: float | None = None
    strict: bool = False
    unit: str | None = None  # of a throughput: "bytes", "flops" or "items"

    def holds(self, value: float) -> bool:
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return low < value < high if self.strict else low <= value <= high


@dataclass(frozen=True)
class Target:
    metric: str
    bound: Bound
    variant: str = BEST
    over: str | None = None
    size: str | None = None
    clock: str | None = None


@dataclass(frozen=True)
class Study:
    name: str
    problem: str | None
    sizes: dict[str, Values]
    check_sizes: dict[str, Values]
    variants: dict[str, Variant]
    baseline: str
    final_sizes: list[str]
    rank_by: str
    tie: float
    time_budget_s: float
    recording: str
    targets: list[Target] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)
    description: str = ""

    def by_size(self, names: list[str]) -> list[str]:
        """Size names from the smallest to the largest, by the product of their numbers."""

        def volume(name: str) -> float:
            return math.prod(max(value, 1) for value in self.sizes[name].values() if not isinstance(value, str))

        return sorted(names, key=volume)

    def largest_size(self, variant: Variant) -> str:
        return self.by_size(variant.sizes)[-1]
