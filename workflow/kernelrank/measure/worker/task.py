"""What a worker process is asked to do, and the journal through which it says what it is doing."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Literal

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Build, Failure
from kernelrank.formats.measurements import BROKEN_PROBLEM, Known, Values

# The exit status of a worker whose CUDA context is lost, and that wants to go on in a new process.
RESTART = 75
# For steps that are not a variant's, such as importing torch or computing a reference.
OWN_STEP_LIMIT_S = 1800.0

Purpose = Literal["check", "time", "screen", "trace", "count", "exercise"]
# Timing and profiling draw inputs that are unlike the two of the check.
CHECK_SEEDS, TIMING_SEED = (0, 1), 2

Failures = dict[str, dict[str, Failure]]  # variant -> point


@dataclass
class Task:
    purpose: Purpose
    study: Study
    builds: dict[str, Build]
    folder: str  # private to this task: its journal, its state and the files of programs
    failures: Failures = field(default_factory=dict)
    unfit: dict[str, dict[str, str]] = field(default_factory=dict)  # variant -> size -> how it ran out of memory
    ceilings_cache: str = ""
    has_gpu: bool = False
    seated: bool = False  # other workers may be using the card
    prepares: dict[str, list[str]] = field(default_factory=dict)  # by variant, as its check found
    known: dict[str, Known] = field(default_factory=dict)  # by variant
    ledgers: dict[str, str] = field(default_factory=dict)  # by variant: where its points' times are kept
    sizes: list[str] = field(default_factory=list)  # to be timed or sanitized, if not all
    problem: ModuleType | None = None  # in place of the study's file, for a caller in this process
    log: str = os.devnull
    cache: str = ""  # for kernels that variants compile as they run

    @property
    def variants(self) -> list[Variant]:
        """Those with a point that has not failed."""
        return [self.study.variants[name] for name in self.builds if self.alive(name)]

    @property
    def path(self) -> Path:
        return Path(self.folder, "task.pickle")

    @property
    def state(self) -> Path:
        """What the worker has finished. A new worker goes on from there."""
        return Path(self.folder, "state.json")

    @property
    def journal(self) -> Path:
        return Path(self.folder, "journal.jsonl")

    def alive(self, variant: str) -> list[str]:
        failed = self.failures.get(variant, {})
        return [label for label, point in self.builds[variant].points.items() if not (point.failure or label in failed)]

    def alive_at(self, variant: str, size: Values) -> list[str]:
        applicable = self.study.variants[variant].points_at(size)
        return [label for label in self.alive(variant) if label in applicable]

    def fail(self, variant: str, point: str, failure: Failure) -> None:
        self.failures.setdefault(variant, {}).setdefault(point, failure)

    def leave_out(self, size: str, message: str, variant: str | None = None) -> None:
        """A size that does not fit in memory, for one variant or for all. One that has no timed size left fails."""
        for name in self.builds if variant is None else [variant]:
            if size in (*self.study.variants[name].sizes, *self.study.check_sizes):
                self.unfit.setdefault(name, {}).setdefault(size, message)
                self.study = self.study.without_sizes(name, [size])
                for label in self.alive(name) if size in self.study.variants[name].sizes else ():
                    self.fail(name, label, Failure("not_measured", f"{BROKEN_PROBLEM} no size fits. {message}"))


@dataclass(frozen=True)
class Entry:
    """A line of the journal: a step that begins, a variant or a size that failed, or why nothing can go on."""

    doing: str = ""
    variant: str | None = None
    point: str = ""
    limit_s: float = OWN_STEP_LIMIT_S
    at: float = field(default_factory=time.monotonic)
    failure: Failure | None = None
    fatal: str | None = None
    by_problem: bool = False  # whether that reason, or this step, is the problem's
    size: str = ""
    unfit: str | None = None  # how `size` ran out of memory


class Journal:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def write(self, entry: Entry) -> None:
        os.write(self._file, json.dumps(entry, default=vars).encode() + b"\n")
