"""One point of one variant, ready to run on a workspace."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelrank.config.variant import Variant
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.measurements import Values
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

    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    @abstractmethod
    def restore(self) -> None:
        """Bring outputs and state back to their start."""

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def verify(self) -> float | None:
        """Check the last run, and give its largest error; None if there is nothing to check it against."""

    @abstractmethod
    def check_untouched(self) -> None:
        """The quick part of `verify`: that nothing was written which should not have been."""

    def wait(self) -> None:
        if self.variant.uses_cupy:
            device().synchronise()

    def run_once(self) -> None:
        self.restore()
        self.wait()
        self.run()
        self.wait()


class InProcessRunner(Runner):
    def __init__(self, variant: Variant, setting: Setting) -> None:
        super().__init__(variant)
        assert setting.workspace is not None
        self.workspace = setting.workspace
        self.returned: Any = None
        self.needs_restore = not self.workspace.only_poisoned

    def check_untouched(self) -> None:
        self.workspace.check_untouched()

    def buffer_bytes(self) -> int:
        """Inputs and outputs. An output that the variant allocates and returns stands in for its buffer."""
        case = self.workspace.case
        replaced = self.workspace.name_returned(self.returned).keys() - self.asked_for() - case.inputs.keys()
        return sum(b.nbytes for b in {b for name, b in self.workspace.buffers.items() if name not in replaced})

    def asked_for(self) -> set[str]:
        return set(self.workspace.buffers)


class StandaloneRunner(Runner):
    """Starts a process for each run, which a profiler can start as well."""

    command: list[str]
    cwd: str | None
    wall_ms: float  # of the last run
    series: dict[str, list[float]]  # what it printed for each metric

    @abstractmethod
    def environment(self, base: dict[str, str]) -> dict[str, str]: ...

    @abstractmethod
    def time_ms(self, rank_by: str) -> float:
        """The last run's time, on the clock or by the metric that ranks."""
