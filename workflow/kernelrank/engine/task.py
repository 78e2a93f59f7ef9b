"""What the process that holds the cases is asked to work on, and what it tells while it does."""

from dataclasses import dataclass, field
from types import ModuleType

from kernelrank.analysis import fitting
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.engine.worker import OWN_STEP_LIMIT_S
from kernelrank.formats.builds import Build, Failure
from kernelrank.formats.measurements import BROKEN_PROBLEM, Values


@dataclass(frozen=True)
class Refused:
    """A harder case on which the reference ends its process or its context, as an assertion in a kernel does."""

    size: str
    twist: str


@dataclass(frozen=True)
class Uncaptured:
    """A variant that has failed in a graph, and goes on without one."""

    variant: str
    reason: str


@dataclass(frozen=True)
class Cramped:
    """A size at which memory ran out beside the graphs. It is timed again without any."""

    size: str


@dataclass(frozen=True)
class Step:
    """What is being done, and so who is to blame if the process hangs or dies."""

    doing: str = ""
    variant: str | None = None
    point: str = ""
    limit_s: float = OWN_STEP_LIMIT_S
    drawing: str | None = None  # the size, while the problem's own code runs
    is_harder: bool = False  # `doing` names a harder case, which a point can fail and live
    risk: Refused | Uncaptured | None = None  # what the end of the process would mean


@dataclass(frozen=True)
class Failed:
    variant: str
    point: str
    failure: Failure
    harder: str | None = None  # the harder case, if it is only that which it fails


@dataclass(frozen=True)
class Unfit:
    """A size that does not fit in memory, for one variant or for all."""

    size: str
    message: str
    variant: str | None = None


@dataclass(frozen=True)
class Placement:
    """Where a variant's process comes from, and where it writes."""

    server: str = ""
    log: str = ""
    store: str | None = None
    warmed: tuple[str, ...] = ()  # the libraries that may start before its code has run


@dataclass
class Task:
    study: Study
    builds: dict[str, Build]  # of the variants that are to run
    scratch: str
    device: str = "cpu"  # on which cases are drawn
    placements: dict[str, Placement] = field(default_factory=dict)  # with none, all variants run in one process
    failures: dict[str, dict[str, Failure]] = field(default_factory=dict)  # variant -> point
    unfit: dict[str, dict[str, str]] = field(default_factory=dict)  # variant -> size -> how it ran out of memory
    breakages: dict[tuple[str, str, str], str] = field(default_factory=dict)  # by variant, point and harder case
    refused: set[Refused] = field(default_factory=set)
    uncaptured: dict[str, str] = field(default_factory=dict)  # variant -> why
    cramped: set[str] = field(default_factory=set)  # sizes
    prepares: dict[str, list[str]] = field(default_factory=dict)  # by variant, as its check found
    unfollowed: set[str] = field(default_factory=set)  # the variants whose reads would slow their timing
    keeps_cases: bool = False  # more variants will follow, so cases stay while there is memory
    keeps_times: bool = False  # of single points, in their store
    problem: ModuleType | None = None  # in place of the study's file, for a caller in this process

    @property
    def variants(self) -> list[Variant]:
        """Those with a point that has not failed."""
        return [self.study.variants[name] for name in self.builds if self.alive(name)]

    @property
    def losses(self) -> int:
        lost = sum(map(len, self.failures.values())) + sum(map(len, self.unfit.values()))
        return lost + len(self.breakages) + len(self.refused) + len(self.uncaptured) + len(self.cramped)

    def alive(self, variant: str) -> list[str]:
        failed = self.failures.get(variant, {})
        return [label for label, point in self.builds[variant].points.items() if not (point.failure or label in failed)]

    def alive_at(self, variant: str, size: Values) -> list[str]:
        applicable = self.study.variants[variant].points_at(size)
        return [label for label in self.alive(variant) if label in applicable]

    def fail(self, variant: str, point: str, failure: Failure) -> None:
        self.failures.setdefault(variant, {}).setdefault(point, failure)

    def note(self, loss: Failed | Unfit | Refused | Uncaptured | Cramped) -> None:
        """A variant that has no timed size left fails."""
        if isinstance(loss, Refused):
            self.refused.add(loss)
            return
        if isinstance(loss, Uncaptured):
            self.uncaptured[loss.variant] = loss.reason
            return
        if isinstance(loss, Cramped):
            self.cramped.add(loss.size)
            return
        if isinstance(loss, Failed):
            if loss.harder:
                self.breakages[loss.variant, loss.point, loss.harder] = loss.failure.message
            else:
                self.fail(loss.variant, loss.point, loss.failure)
            return
        for name in self.builds if loss.variant is None else [loss.variant]:
            if loss.size in (*self.study.variants[name].sizes, *self.study.check_sizes):
                self.unfit.setdefault(name, {}).setdefault(loss.size, loss.message)
                self.study = self.study.without_sizes(name, [loss.size])
                for label in self.alive(name) if loss.size in self.study.variants[name].sizes else ():
                    cause = fitting.cause(next(iter(self.unfit[name].values())))
                    self.fail(name, label, Failure("not_measured", f"{BROKEN_PROBLEM} no size fits. {cause}"))
