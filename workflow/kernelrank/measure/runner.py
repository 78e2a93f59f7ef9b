"""One point of one variant, ready to run on a workspace."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelrank.config.variant import Variant
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.measure.checking import returned
from kernelrank.measure.checking.workspace import Workspace
from kernelrank.measure.gpu.device import device


@dataclass(frozen=True)
class Setting:
    """What a kind needs to open one point at one size."""

    values: Values  # of the size and the point
    build: PointBuild
    workspace: Workspace | None  # None: the study has no problem
    folder: Path  # for the runner's own files


class Runner(ABC):
    """`run` is what is timed. Everything else is not."""

    returned: Any = None  # by the last run, in place of filling the buffers
    copies_result = False  # whether a run ends by making plain memory of what it returns
    collects = False  # whether the outputs must be fetched by `collect`
    own_streams = False  # whether its library never uses the default stream
    newly_loaded = False  # whether its code was loaded for the current inputs, which slows the first run
    passes: tuple[str, ...] = ()  # the parts of a run that can be timed alone

    def __init__(self, variant: Variant, setting: Setting) -> None:
        self.variant, self.workspace = variant, setting.workspace

    @abstractmethod
    def restore(self) -> None:
        """Bring outputs and state back to their start."""

    @abstractmethod
    def run(self) -> None: ...

    def on_stream(self, stream: int) -> Callable[[], None]:
        """`run`, on another stream than the default. Only a variant without host code can be moved."""
        raise NotImplementedError

    def before_pass(self, name: str) -> Callable[[], object]:
        """Do what comes before one of `passes`, and return that pass."""
        raise NotImplementedError

    def following(self, setting: Setting) -> "Runner":
        """A restored runner for other inputs, which keeps all that this one has prepared."""
        runner: Runner = self.variant.open(setting)
        runner.restore()
        return runner

    def collect(self) -> Any:
        return self.returned

    def check_own(self) -> None:
        """Raise `wrong` if something of the runner's own was written which should not have been."""
        return

    def asked_for(self) -> set[str]:
        return set(self.workspace.buffers) if self.workspace else set()

    def asked_for_untimed(self) -> set[str]:
        """The names that code of the variant's gets before a run, outside its time."""
        return set()

    def wait(self) -> None:
        if self.variant.uses_cupy:
            device().synchronise_alone()

    def run_once(self) -> None:
        self.restore()
        self.wait()
        self.run()
        self.wait()


class InProcessRunner(Runner):
    workspace: Workspace

    def __init__(self, variant: Variant, setting: Setting) -> None:
        super().__init__(variant, setting)
        self.needs_restore = not self.workspace.only_poisoned

    def buffer_bytes(self) -> int:
        """Inputs and outputs. An output that the variant allocates and returns stands in for its buffer."""
        named = returned.by_name(self.returned, self.workspace)
        replaced = named.keys() - self.asked_for() - set(self.workspace.case.inputs)
        return sum(b.nbytes for b in {b for name, b in self.workspace.buffers.items() if name not in replaced})


class StandaloneRunner(Runner):
    """Starts a process for each run, which a profiler can start as well."""

    collects = True
    command: list[str]
    cwd: str | None
    wall_ms: float  # of the last run
    series: dict[str, list[float]]  # what it printed for each metric

    @abstractmethod
    def environment(self, base: dict[str, str]) -> dict[str, str]: ...

    @abstractmethod
    def time_ms(self, rank_by: str) -> float:
        """The last run's time, on the clock or by the metric that ranks."""
