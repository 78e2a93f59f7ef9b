"""The process in which variants run: `python -m kernelrank.measure.worker TASK`."""

import os
import pickle
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from kernelrank.measure.bench import Bench, ContextLostError
from kernelrank.measure.checking import memory, points
from kernelrank.measure.checking.workspace import GUARD_BYTES
from kernelrank.measure.gpu import claims
from kernelrank.measure.gpu.device import device
from kernelrank.measure.preloading import import_libraries, libraries_of, worth_warming
from kernelrank.measure.timing import screening, sizes
from kernelrank.measure.worker import remote, workloads
from kernelrank.measure.worker.nursery import Nursery
from kernelrank.measure.worker.quarters import Quarters, runs_apart
from kernelrank.measure.worker.task import RESTART, Entry, Journal, Task
from kernelrank.support import files, processes, usercode
from kernelrank.support.errors import KernelrankError, ProblemError

JOBS = {
    "check": points.check_task,
    "time": sizes.time_study,
    "screen": screening.probe,
    "trace": workloads.trace,
    "count": workloads.count,
    "exercise": workloads.exercise,
}
# No profiler or sanitizer is attached.
UNWATCHED = ("check", "time", "screen")


def _carry_out(task: Task, journal: Journal) -> None:
    # A sanitizer sees a stray access only if it leaves the allocation, so it gets no guard bands and no pools.
    exact = task.purpose == "exercise"
    bench = Bench(task, journal, guard_bytes=0 if exact else GUARD_BYTES)
    bench.own_step("starting CUDA")
    # Under a profiler there is one variant and nothing to check, so it runs here.
    apart = [variant for variant in bench.variants if runs_apart(variant) and task.purpose in UNWATCHED]
    import_libraries(["cupy"] * bench.gpu)
    nursery = Nursery(lambda: import_libraries(libraries_of(apart)), remote.serve) if apart else None
    import_libraries(libraries_of([variant for variant in bench.variants if variant not in apart]))
    if task.has_gpu:  # never given back: only when this process ends is its memory on the card free
        shares = task.purpose in ("check", "exercise") or (task.purpose in ("trace", "count") and task.seated)
        bench.turn = claims.Turn(claims.claimed_card(), alone=not shares)
    if bench.gpu:
        gpu = device()
        if exact:
            gpu.cupy.cuda.set_allocator(None)
    if nursery and all(memory.can_share(side) for side in {variant.uses_cupy for variant in apart}):
        bench.quarters = Quarters(nursery, Path(task.log))
        for variant in apart:  # they start side by side, while the first inputs are made
            warmed = worth_warming(variant, task.study.problem) if task.purpose == "time" else []
            bench.quarters.process(variant, warmed=warmed)
            if task.purpose == "time" and variant.name == task.study.baseline:
                bench.quarters.process(variant, twin=True, warmed=warmed)
    try:
        if bench.variants:
            JOBS[task.purpose](bench)
    finally:
        if bench.quarters:
            bench.quarters.end()


def work(task: Task) -> int:
    journal = Journal(task.journal)
    try:
        _carry_out(task, journal)
    except (ContextLostError, remote.ProcessLostError):
        return RESTART
    except KernelrankError as error:
        journal.write(Entry(fatal=str(error), by_problem=isinstance(error, ProblemError)))
        return 1
    except Exception as error:
        traceback.print_exc()
        journal.write(Entry(fatal=f"{task.study.name}: the {task.purpose} stage failed: {usercode.explain(error)[1]}"))
        return 1
    journal.write(Entry("done"))
    return 0


def be_forked(connection: Connection, kept: dict[str, str] | None = None) -> None:
    """Become what `python -m` would have started, with the variables that are `kept` as well."""
    path, log, environment = connection.recv()
    os.setsid()
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    for number, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), output, output)):
        os.dup2(descriptor, number)
    processes.adopt_environment(environment | (kept or {}))
    connection.send(os.getpid())
    main(path)


def main(path: str) -> None:
    task = pickle.loads(files.read_bytes(path))
    processes.end_with_parent(at_once=not any(task.study.variants[name].standalone for name in task.builds))
    status = work(task)
    if task.purpose in UNWATCHED:  # unloading torch takes a second; a profiler, though, needs an orderly exit
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1])
