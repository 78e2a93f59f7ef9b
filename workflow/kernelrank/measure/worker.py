"""The process in which variants run: `python -m kernelrank.measure.worker TASK.json`."""

import os
import sys
import traceback

from kernelrank import processes, serial
from kernelrank.errors import KernelrankError
from kernelrank.measure import checking, timing, usercode, workloads
from kernelrank.measure.bench import Bench, ContextLostError
from kernelrank.measure.device import device
from kernelrank.measure.task import RESTART, Entry, Journal, Task
from kernelrank.measure.workspace import GUARD_BYTES

JOBS = {
    "check": checking.check_variant,
    "time": timing.time_study,
    "trace": workloads.trace,
    "count": workloads.count,
    "exercise": workloads.exercise,
}


def work(task: Task) -> int:
    journal = Journal(task.journal)
    try:
        # A sanitizer sees a stray access only if it leaves the allocation, so it gets no guard bands and no pools.
        exact = task.kind == "exercise"
        bench = Bench(task, journal, guard_bytes=0 if exact else GUARD_BYTES)
        if exact and bench.gpu:
            device().cupy.cuda.set_allocator(None)
        if bench.variants:
            JOBS[task.kind](bench)
    except ContextLostError:
        return RESTART
    except KernelrankError as error:
        journal.write(Entry(fatal=str(error)))
        return 1
    except Exception as error:
        traceback.print_exc()
        journal.write(Entry(fatal=f"{task.study.name}: the {task.kind} stage failed: {usercode.explain(error)[1]}"))
        return 1
    journal.write(Entry("done"))
    return 0


def main() -> None:
    task = serial.load(sys.argv[1], Task)
    processes.end_with_parent(at_once=not any(task.study.variants[name].program for name in task.builds))
    status = work(task)
    if task.kind in ("check", "time"):  # unloading torch takes a second; a profiler, though, needs an orderly exit
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    main()
