"""The configuration once it has been validated: what every stage works from."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kernelrank.config.variant import Dialect, Variant
from kernelrank.formats.measurements import Values
from kernelrank.formats.searches import Search

STEADY, COLD = "steady", "cold"
GPU_CLOCKS = (STEADY, COLD, "hot")
# That of a WebGPU adapter.
TIMESTAMPS = "timestamps"
CLOCKS = (*GPU_CLOCKS, TIMESTAMPS, "end_to_end")
# With gradients, each is also timed alone.
PASSES = ("forward", "backward")
# The one size of a study that lists none.
DEFAULT_SIZE = "default"
# In a target, these stand for the selected variant, and for the best at each size.
BEST, BY_SIZE, BEST_PEER, EVERY_SIZE = "best", "by_size", "best_peer", "every"
# A check size of a few elements is an edge case, at which most mistakes cannot show.
MIN_HARDER_VOLUME = 256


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
class Subject:
    """What must be captured before a model's study, or a site's, can be measured."""

    study: str
    model: str  # the file
    sizes: dict[str, Values]  # the model's
    trained: tuple[str, ...]
    depends: list[str]
    recording: str
    site: str = ""
    model_study: str = ""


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
    prepared: list[str] | None = None  # None: the inputs that the baseline prepares
    suite: str = ""
    calls: dict[str, float] = field(default_factory=dict)  # by size
    subject: Subject | None = None
    is_pending: bool = False  # its subject has not been captured yet
    broken: str = ""  # why it cannot be measured
    notes: list[str] = field(default_factory=list)
    weight_bytes: int = 0  # of the model that each of its processes loads

    def final(self, figures: Mapping[str, Any]) -> Any:
        """Of a time at each size: the mean time of a call, or else the geometric mean. Arrays go by element."""
        if not self.calls.keys() >= figures.keys():
            return math.prod(figure ** (1 / len(figures)) for figure in figures.values())
        return sum(self.calls[size] * each for size, each in figures.items()) / sum(
            self.calls[size] for size in figures
        )

    @property
    def dialect(self) -> Dialect:
        return next(iter(self.variants.values())).dialect

    def without_gpu(self) -> "Study":
        """With the variants that can run on the CPU moved there."""
        variants = {name: variant.without_gpu() for name, variant in self.variants.items()}
        rank_by = "end_to_end" if self.rank_by in CLOCKS else self.rank_by
        return self if variants == self.variants else replace(self, variants=variants, rank_by=rank_by)

    def without_sizes(self, name: str, sizes: Collection[str]) -> "Study":
        """One variant without these. It keeps its last size, at which it has then failed."""
        left = [size for size in self.variants[name].sizes if size not in sizes]
        if left in ([], self.variants[name].sizes):
            return self
        return self.with_variant(replace(self.variants[name], sizes=left))

    def with_variant(self, variant: Variant) -> "Study":
        return replace(self, variants=self.variants | {variant.name: variant})

    def with_finalists(self, searches: Mapping[str, Search]) -> "Study":
        found = {name: self.variants[name].only(search.finalists) for name, search in searches.items()}
        return replace(self, variants=self.variants | found)

    def _volume(self, size: str) -> float:
        values = (self.sizes | self.check_sizes)[size].values()
        return math.prod(max(value, 1) for value in values if not isinstance(value, str))

    def clock_of(self, name: str) -> str:
        """The ranking clock, unless that is another device's. Then the variant is timed on its own, and not ranked."""
        clocks = self.variants[name].clocks
        return clocks[0] if self.rank_by in CLOCKS and self.rank_by not in clocks else self.rank_by

    def by_size(self, names: list[str]) -> list[str]:
        """Size names from the smallest to the largest, by the product of their numbers."""
        return sorted(names, key=self._volume)

    def harder_size(self, variant: Variant, point: Values) -> str | None:
        """Where a point meets the harder inputs: the largest check size below the timed ones, or else the smallest."""
        timed = self.by_size(variant.sizes)
        below = [size for size in self.check_sizes if MIN_HARDER_VOLUME <= self._volume(size) <= self._volume(timed[0])]
        sizes = self.sizes | self.check_sizes
        return next(
            (size for size in (*self.by_size(below)[::-1], *timed) if variant.runs_at(point, sizes[size])), None
        )

    def largest_size(self, variant: Variant) -> str:
        return self.by_size(variant.sizes)[-1]
