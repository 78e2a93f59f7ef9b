"""One point of one variant, ready to run on a workspace."""

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelrank.checking import returned
from kernelrank.checking.workspace import Workspace
from kernelrank.config.variant import Variant
from kernelrank.device import devices
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Conditions, Observed, Values
from kernelrank.support import nesting


@dataclass(frozen=True)
class RunContext:
    """What a kind needs to open one point at one size."""

    values: Values  # of the size and the point
    build: PointBuild
    workspace: Workspace | None  # None: the study has no problem
    folder: Path  # for the runner's own files
    rank_by: str


@dataclass(frozen=True)
class Readings:
    """What a run that is a process of its own says of itself."""

    clocks_ms: dict[str, float]
    series: dict[str, list[float]]  # what it printed for each metric
    conditions: Conditions | None


@dataclass(frozen=True)
class Command:
    words: list[str]
    cwd: str | None
    environment: dict[str, str]


class Runner(ABC):
    """`run` is what is timed. Everything else is not."""

    returned: Any = None  # by the last run, in place of filling the buffers
    copies_result = False  # whether a run ends by making plain memory of what it returns
    collects = False  # whether the outputs must be fetched by `collect`
    own_streams = False  # whether its library never uses the default stream
    newly_loaded = False  # whether its code was loaded for the current inputs, which slows the first run
    passes: tuple[str, ...] = ()  # the parts of a run that can be timed alone
    takes_strided_gradients = False  # whether autograd hands it an output's gradient, which may have any strides
    needs_restore = True  # whether a second run is wrong without one
    uncapturable = ""  # why no graph can hold a run, if that is known without trying
    most_calls = sys.maxsize  # in one graph. It is 1 if its siblings would share state.
    readings: Readings | None = None  # of the last run, if it times itself
    command: Command | None = None  # what a run starts, which a profiler can start as well

    def __init__(self, variant: Variant, given: RunContext) -> None:
        self.variant, self.workspace, self.device = variant, given.workspace, devices.named(variant.device)

    @abstractmethod
    def restore(self) -> None:
        """Bring outputs and state back to their start."""

    @abstractmethod
    def run(self) -> None: ...

    def on_stream(self, stream: int) -> Callable[[], None]:
        """`run`, on another stream than the default. Host code follows its library's current stream by itself."""
        return self.run

    def sibling(self, given: RunContext) -> "Runner":
        """A runner of the same code on other buffers, with a state of its own."""
        other = copy.copy(self)
        other.workspace, other.returned = given.workspace, None
        other.take_up(given)
        return other

    def take_up(self, given: RunContext) -> None:
        """Make a copy of a runner its sibling."""
        self.following(given)

    def before_pass(self, name: str) -> Callable[[], object]:
        """Do what comes before one of `passes`, and return that pass."""
        raise NotImplementedError

    def following(self, given: RunContext) -> "Runner":
        """A restored runner for other inputs, which keeps all that this one has prepared."""
        runner: Runner = self.variant.open(given)
        runner.restore()
        return runner

    def observed_run(self) -> Observed:
        """`run`, outside the clock."""
        self.run()
        return Observed()

    def collect(self) -> Any:
        return self.returned

    def fetch(self) -> None:
        """Bring the workspace up to date, if the run was on a copy of it."""
        return

    def check_own(self) -> None:
        """Raise `wrong` if something of the runner's own was written which should not have been."""
        return

    def asked_for(self) -> set[str]:
        return set(self.workspace.buffers) if self.workspace else set()

    def asked_for_untimed(self) -> set[str]:
        """The names that code of the variant's gets before a run, outside its time."""
        return set()

    def suspicions(self) -> list[str]:
        """What is known about it that would explain a wrong result."""
        return []

    def host_savings_ms(self, beat: Callable[[], None]) -> dict[str, float]:
        """By the study of each site that it applies, the host's time that the winners save in the calls of one run."""
        return {}

    def buffer_bytes(self) -> int:
        return 0

    def wait(self) -> None:
        self.device.synchronise()

    def run_once(self) -> None:
        self.restore()
        self.wait()
        self.run()
        self.wait()


class InProcessRunner(Runner):
    workspace: Workspace

    def __init__(self, variant: Variant, given: RunContext) -> None:
        super().__init__(variant, given)
        self.needs_restore = not self.workspace.only_poisoned

    def buffer_bytes(self) -> int:
        """Inputs and outputs. An output that the variant allocates and returns stands in for its buffer."""
        named = returned.by_name(self.returned, self.workspace.case)
        kept = {*self.asked_for(), *self.workspace.case.inputs}
        replaced = {name for name in named if not kept & {name, nesting.root(name)}}
        return sum(b.nbytes for b in {b for name, b in self.workspace.buffers.items() if name not in replaced})
