"""What runs while a profiler or a sanitizer watches. There is one variant and nothing to check, so one process does."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelrank.checking.problem import TIMING_SEED
from kernelrank.checking.runner import Command, Runner
from kernelrank.checking.workspace import GUARD_BYTES
from kernelrank.config.model import STEADY
from kernelrank.device import claims, devices
from kernelrank.engine import preloading
from kernelrank.engine.bench import Bench, own_memory
from kernelrank.engine.faults import Blame
from kernelrank.engine.link import Attendant
from kernelrank.engine.task import Failed, Task
from kernelrank.engine.worker import EndedError, RedoError, WrappedWorker
from kernelrank.formats.profile import DOMAIN, iteration_range
from kernelrank.support import processes

# Enough for a median of each kernel; a slow variant or a long sweep gets fewer, to keep its trace small.
MAX_ITERATIONS, MAX_SWEEP_ITERATIONS, TRACED_S = 10, 3, 0.1


def of_one(task: Task, name: str, labels: list[str], folder: str) -> Task:
    """A task of only these points, with a scratch folder and failures of its own."""
    builds, device = {name: task.builds[name].only(labels)}, task.study.variants[name].device
    return dataclasses.replace(
        task, builds=builds, scratch=f"{task.scratch}/{folder}", device=device, failures={}, unfit={}
    )


@dataclass(frozen=True)
class Watcher:
    wrapper: list[str]
    log: Path
    environment: Mapping[str, str]
    patience: float  # how much longer than usual a step may take

    def run(self, workload: Callable[..., None], task: Task, *arguments: Any) -> processes.Finished:
        """The variant's failures end up in the task."""
        blame, worker = Blame(self.log), WrappedWorker(self.wrapper, self.log, self.environment)
        attendant = Attendant(worker, task, self.patience)
        try:
            with contextlib.suppress(RedoError):
                worker.call(workload, task, *arguments, listener=attendant)
            finished = worker.finish()
        except EndedError as ended:
            finished = ended.finished
            if not attendant.blame(ended):
                blame.require_own(task.study.name, finished.describe())
        finally:
            worker.close()
        for loss in (each for each in attendant.losses if isinstance(each, Failed)):
            blame.require_own(f"{task.study.name}/{loss.variant}", loss.failure.message)
        return finished


def _bench(task: Task, size: str, guard_bytes: int = GUARD_BYTES) -> Bench:
    bench = Bench(task, size, guard_bytes=guard_bytes)
    with own_memory():
        bench.use(TIMING_SEED)
        if bench.case:
            bench.load(task.study.variants[next(iter(task.builds))], bench.case)
    return bench


def _join(task: Task, turn: Path) -> claims.SharedLock:
    """Its libraries are imported first, since those who want the card alone wait for all who have joined."""
    study, variant = task.study, task.variants[0]
    preloading.import_libraries(preloading.libraries(study, task.device, variant))
    preloading.import_late(preloading.worth_warming(study, variant))
    return claims.SharedLock([turn])


def _iterate(
    bench: Bench, runner: Runner, lock: claims.SharedLock, iteration: AbstractContextManager[object], most: int
) -> None:
    runner.run_once()  # it may compile
    bench.beat(limited=False)
    with lock.alone():
        bench.beat()
        start = time.perf_counter()
        runner.run_once()
        for _ in range(max(1, min(most, int(TRACED_S / (time.perf_counter() - start))))):
            bench.beat()
            runner.restore()
            if bench.study.rank_by == STEADY and runner.workspace:
                runner.device.fill_cache(runner.workspace.written_share)
            elif bench.study.rank_by != "hot":
                runner.device.flush_cache()
            runner.wait()
            with iteration:
                runner.run()
            runner.wait()
        bench.beat(limited=False)


def trace(task: Task, turn: Path) -> None:
    """Only the innermost range holds the variant's own work; restoring and flushing lie outside it."""
    import nvtx

    variant = task.variants[0]
    most = MAX_ITERATIONS if len(variant.points) <= MAX_ITERATIONS else MAX_SWEEP_ITERATIONS
    with contextlib.closing(_join(task, turn)) as lock, nvtx.annotate(f"variant {variant.name}", domain=DOMAIN):
        for size in variant.sizes:
            bench = _bench(task, size)
            with nvtx.annotate(f"size {size}", domain=DOMAIN):
                for label in bench.points(variant):
                    with bench.attempt(variant, label, "under nsys"):
                        iteration = nvtx.annotate(iteration_range(size, label), domain=DOMAIN)
                        _iterate(bench, bench.open(variant, label).runner, lock, iteration, most)
            bench.clear()


def count(task: Task, turn: Path) -> None:
    """One run of each point at the largest size."""
    variant, lock = task.variants[0], _join(task, turn)
    bench = _bench(task, task.study.largest_size(variant))
    for place, label in enumerate(bench.points(variant)):
        with bench.attempt(variant, label, "under ncu"):
            runner = bench.open(variant, label).runner
            runner.run_once()
            if not place:  # to the end, since only one ncu at a time can hold the card's counters
                bench.beat(limited=False)
                lock.keep_alone()
                bench.beat()
            runner.restore()
            runner.wait()
            with runner.device.counted(marked=place > 0):
                runner.run()
                runner.wait()


def exercise(task: Task, sizes: list[str]) -> None:
    """One run at each size, with no guard bands and no pools, so that a stray access leaves its allocation."""
    variant = task.variants[0]
    devices.named(task.device).allocate_exactly()
    for size in sizes:
        bench = _bench(task, size, guard_bytes=0)
        for label in bench.points(variant):
            with bench.attempt(variant, label, "under compute-sanitizer"):
                bench.open(variant, label).exercise()
        bench.clear()


def command_of(task: Task, label: str) -> Command | None:
    """What starts a program at its largest size, once its input files are written."""
    variant = task.variants[0]
    runner = _bench(task, task.study.largest_size(variant)).open(variant, label).runner
    runner.restore()
    return runner.command
