"""One variant under nsys, and under Nsight Compute if it asks for counters.

A profiler that is missing or fails costs the explanation, never the rank, so all trouble but the machine's is a note.
"""

import contextlib
import functools
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kernelrank.checking.runner import Command
from kernelrank.device import claims
from kernelrank.device.cards import Card
from kernelrank.engine import fork_server, workloads
from kernelrank.engine.faults import Blame
from kernelrank.engine.task import Task
from kernelrank.engine.worker import EndedError, ForkedWorker
from kernelrank.formats.captures import Capture, Captured, Counters
from kernelrank.formats.profile import iteration_range
from kernelrank.profilers import hiding
from kernelrank.profilers.ncu import command as ncu_command
from kernelrank.profilers.ncu import report as ncu_report
from kernelrank.profilers.nsys import command as nsys_command
from kernelrank.profilers.nsys.extract import extract
from kernelrank.store import layout
from kernelrank.support import files, processes, ticker, tools, usercode
from kernelrank.support.errors import KernelrankError, MachineError, VariantError

# How much longer than a variant's timeout a step may take.
NSYS_PATIENCE, NCU_PATIENCE = 3, 10
# For a profiler to start, and to write and export its report.
PROFILER_OWN_S = 120.0
WITHHELD = "Nsight Compute's own report was not kept, since this version stores the environment in it."


@dataclass(frozen=True)
class _Tool:
    name: str
    wrapper: Callable[[Path], list[str]]  # for a report at this path
    workload: Callable[..., None]
    patience: float


@dataclass(frozen=True)
class _Run:
    finished: processes.Finished
    failures: list[str]
    report: Path
    hidden: hiding.Hidden


def trace_file(folder: Path, index: int) -> Path:
    return folder / f"trace{index or ''}.sqlite"


class Profiler:
    def __init__(self, task: Task, winners: list[str], folder: Path, card: Card) -> None:
        """The task has one variant. `winners` are the points whose counters are wanted."""
        self._task, self._winners, self._folder, self._card = task, winners, folder, card
        self._variant, self._capture, self._is_spoiled = task.variants[0], Capture(), False

    def capture(self, seats: int) -> Capture:
        """Most of a profiler's time is its start, so the two run side by side. A program needs the card to itself."""
        seats = 1 if self._variant.starts_programs else seats
        steps = [self._trace, *[self._count] * self._variant.counters]
        self._capture, self._is_spoiled = Capture(), False
        with ThreadPoolExecutor(min(seats, len(steps))) as pool:
            list(pool.map(self._seated, steps, [seats] * len(steps)))
        self._is_spoiled |= any(map(usercode.NO_MEMORY.search, self._capture.notes))
        return self.capture(1) if self._is_spoiled and seats > 1 else self._capture  # a neighbour may be the cause

    def _seated(self, step: Callable[[], None], seats: int) -> None:
        with claims.claim_card([self._card], seats, quiet=True):
            try:
                step()
            except MachineError:
                raise
            except (KernelrankError, VariantError) as error:
                self._capture.notes.append(f"{'Not profiled' if step == self._trace else 'No counters'}: {error}")

    @contextlib.contextmanager
    def _under(self, tool: _Tool, labels: list[str], report: Path) -> Iterator[_Run]:
        """Run these points with the environment that they were timed in, which the profiler itself never gets.

        The report is made elsewhere, and is gone when the block ends.
        """
        variant, log = self._variant, report.with_name(f"{tool.name}.log")
        ticker.say(f"running {variant.name} under {tool.name}")
        task = workloads.of_one(self._task, variant.name, labels, tool.name)
        command = _command(task, labels[0], log) if variant.starts_programs else None
        for old in report.parent.glob(f"{report.stem}.*"):
            old.unlink()
        with (
            hiding.hidden(command.environment if command else os.environ) as hidden,
            tempfile.TemporaryDirectory() as private,
        ):
            made = Path(private, report.name)
            wrapper, bare, blame = [*tool.wrapper(made), *hidden.words], hiding.bare_environment(), Blame(log)
            if command:
                limit_s = variant.timeout_s * tool.patience + PROFILER_OWN_S
                finished = processes.run([*wrapper, *command.words], log, limit_s, bare, command.cwd)
            else:
                finished = workloads.Watcher(wrapper, log, bare, tool.patience).run(
                    tool.workload, task, claims.lock_path(self._card)
                )
            if finished.code:
                blame.require_own(f"{task.study.name}/{variant.name}, under {tool.name}", finished.describe())
            failures = [each.message for each in task.failures.get(variant.name, {}).values()]
            self._is_spoiled |= bool(failures)
            yield _Run(finished, failures, made, hidden)

    def _keep_trace(self, report: Path, tables: Path) -> None:
        """nsys stores the environment of every process that it can read, so its report stays out of the results."""
        files.write(tables, extract(report.with_suffix(".sqlite"), str))
        with contextlib.suppress(OSError):  # nothing depends on it
            folder = layout.private_traces(self._task.study.name, self._variant.name)
            kept = shutil.move(report, folder / report.name)
            with tables.with_name("nsys.log").open("a", encoding="utf-8") as log:
                print(f"The report for Nsight Systems is {kept}", file=log)

    def _trace(self) -> None:
        nsys, task, variant, notes = tools.find("nsys"), self._task, self._variant, self._capture.notes
        if not nsys or not (variant.starts_programs or importlib.util.find_spec("nvtx")):
            raise KernelrankError(
                "the nvtx package is not installed (pip install nvtx)." if nsys else tools.missing("nsys")
            )
        tool = _Tool("nsys", functools.partial(nsys_command.wrapper, nsys), workloads.trace, NSYS_PATIENCE)
        sizes = [task.study.largest_size(variant)] if variant.starts_programs else variant.sizes
        pairs = [(size, label) for size in sizes for label in task.alive_at(variant.name, task.study.sizes[size])]
        for index, labels in enumerate(self._together([label for _, label in pairs])):
            tables = trace_file(self._folder, index)
            with self._under(tool, labels, tables.with_suffix(".nsys-rep")) as run:
                if not (problem := nsys_command.why_no_export(run.report, run.finished)):
                    self._keep_trace(run.report, tables)
            if run.finished.code != 0 and not problem and variant.starts_programs:
                problem = f"under nsys, the program {run.finished.describe()}"
            notes += [f"Not profiled: {text}" for text in (*run.failures, problem) if text]
            self._capture.parts += [
                Captured(
                    size,
                    label,
                    str(tables),
                    None if variant.starts_programs else iteration_range(size, label),
                )
                for size, label in pairs
                if label in labels and not problem
            ]

    def _together(self, labels: list[str]) -> list[list[str]]:
        """The points of each run of a profiler."""
        labels = list(dict.fromkeys(labels))
        return [[label] for label in labels] if self._variant.starts_programs else [labels]

    def _count(self) -> None:
        capture, own = self._capture, self._variant.own_counters
        for index, labels in enumerate(self._together(self._winners)):
            report = self._folder / f"counters{index or ''}{ncu_report.SUFFIX}"
            stretches = self._counted(labels, report, own)
            capture.counters |= dict(zip(labels, stretches, strict=False))
            capture.reports |= dict.fromkeys(labels, str(report)) if report.exists() else {}
            found = [f"{name}." for stretch in stretches for counters in stretch for name in counters.own]
            capture.notes += [
                f"This GPU has no counter {name}. `ncu --query-metrics` lists those that it has."
                for name in own
                if not any(each.startswith(f"{name}.") for each in found)
            ]

    def _counted(self, labels: list[str], report: Path, own: list[str]) -> list[list[Counters]]:
        if not (ncu := tools.find("ncu")):
            raise KernelrankError(tools.missing("ncu"))
        wrapper = functools.partial(
            ncu_command.wrapper, ncu, from_start=self._variant.starts_programs, points=len(labels), own=own
        )
        with self._under(_Tool("ncu", wrapper, workloads.count, NCU_PATIENCE), labels, report) as run:
            launches = ncu_report.launches_in(run.report) if run.report.exists() else []
            stretches = ncu_report.read_counters(launches, self._variant.texts(), own)
            if run.hidden.is_in(run.report):
                self._capture.notes.append(WITHHELD)
            elif run.report.exists():
                shutil.move(run.report, report)
        if refused := [name for name in own if ncu_command.refuses(run.finished.output, name)]:
            return self._counted(labels, report, [name for name in own if name not in refused])
        if run.failures or not any(stretches):  # after a failure, stretches no longer line up with points
            raise KernelrankError(next(iter(run.failures), None) or ncu_command.refusal(run.finished.output))
        return stretches


def _command(task: Task, label: str, log: Path) -> Command | None:
    with contextlib.closing(ForkedWorker(fork_server.for_libraries([]), log, followed=False)) as worker:
        try:
            return worker.call(workloads.command_of, task, label)
        except EndedError as ended:
            raise KernelrankError(f"the process that makes its inputs {ended.finished.describe()}") from None
