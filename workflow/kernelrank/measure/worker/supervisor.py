"""Runs a worker, and turns its hang or death into the failure of the variant that it was running."""

import contextlib
import functools
import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import BROKEN_PROBLEM
from kernelrank.measure.gpu import claims
from kernelrank.measure.worker.nursery import Nursery
from kernelrank.measure.worker.task import RESTART, Entry, Task
from kernelrank.support import files, processes, serial
from kernelrank.support.errors import KernelrankError, ProblemError

POLL_S = 0.05
WORKER = "kernelrank.measure.worker"

_nurseries: list[Nursery] = []


@contextlib.contextmanager
def forking() -> Iterator[None]:
    """In a process that has imported the worker already, workers of this block are forked from it as it is now."""
    worker = sys.modules.get(f"{WORKER}.__main__")
    with contextlib.ExitStack() as stack:
        if worker:
            _nurseries.append(stack.enter_context(contextlib.closing(Nursery(lambda: None, worker.be_forked))))
            stack.callback(_nurseries.pop)
        yield


@contextlib.contextmanager
def _started(
    task: Task, log: Path, wrapper: Sequence[str] | Nursery, env: Mapping[str, str]
) -> Iterator[Callable[[], int | None]]:
    """Gives a function that waits a moment for the worker's exit status. Leaving the block ends it and its children."""
    if not isinstance(wrapper, Nursery) and (wrapper or not _nurseries):
        with processes.started([*wrapper, sys.executable, "-P", "-m", WORKER, str(task.path)], log, env) as process:

            def wait() -> int | None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_S)
                return process.returncode

            yield wait
        return
    nursery = wrapper if isinstance(wrapper, Nursery) else _nurseries[-1]
    with nursery.start() as connection:
        connection.send((str(task.path), str(log), dict(env)))
        child, ended = psutil.Process(connection.recv()), functools.cache(nursery.wait)

        def wait_for_fork() -> int | None:
            connection.poll(POLL_S)
            return ended(child.pid) if child.status() == psutil.STATUS_ZOMBIE else None

        try:
            yield wait_for_fork
        finally:
            if child.is_running():
                processes.kill_tree(child.pid)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            ended(child.pid)


def supervise(task: Task, log: Path) -> None:
    """Failures end up in `task.failures`. A problem that fails does so for its own study, and no other."""
    try:
        _restart_until_done(task, log)
    except KernelrankError as error:
        if not (isinstance(error, ProblemError) or task.study.dialect.format):
            raise
        for name in task.builds:
            for label in task.alive(name):
                task.fail(name, label, Failure("not_measured", f"{BROKEN_PROBLEM} {error}"))


def _restart_until_done(task: Task, log: Path) -> None:
    """Start workers until one finishes. Each that dies must have blamed a point or a size, so this ends."""
    while True:
        failed = _failures(task)
        finished = run_worker(task, log)
        if finished.code == 0:
            return
        if _failures(task) == failed:
            raise KernelrankError(
                f"{task.study.name}: the {task.purpose} stage {finished.describe()}\nIts log is {log}."
            )


def _failures(task: Task) -> int:
    return sum(map(len, task.failures.values())) + sum(map(len, task.unfit.values()))


def run_worker(
    task: Task,
    log: Path,
    wrapper: Sequence[str] | Nursery = (),
    env: Mapping[str, str] | None = None,
    patience: float = 1.0,
) -> processes.Finished:
    """One worker, perhaps under a profiler or from its nursery, whose steps may take `patience` times their limit."""
    task.log = str(log)
    files.write(task.path, pickle.dumps(task))
    files.write(task.journal, "")
    env = {**(env or os.environ), "KERNELRANK_CACHE": task.cache, "PYTHONUNBUFFERED": "1"}
    env[claims.LOCK_VARIABLE] = str(claims.LOCK_FOLDER)  # a profiler's environment has lost it
    earlier = processes.log_length(log)
    step, pending, done = Entry("starting"), b"", False
    with _started(task, log, wrapper, env) as wait, task.journal.open("rb") as journal:
        while True:
            code = wait()
            *lines, pending = (pending + journal.read()).split(b"\n")
            for entry in (serial.restore(json.loads(line), Entry) for line in lines):
                if entry.fatal:
                    raise (ProblemError if entry.by_problem else KernelrankError)(entry.fatal)
                if entry.unfit:
                    task.leave_out(entry.size, entry.unfit, entry.variant)
                if entry.failure and entry.variant is not None:
                    task.fail(entry.variant, entry.point, entry.failure)
                step, done = (step if entry.failure else entry), entry.doing == "done"
            if code is not None or time.monotonic() - step.at > step.limit_s * patience:
                break
    finished = processes.Finished(code, processes.logged_after(log, earlier))
    if done:
        return finished if wrapper else processes.Finished(0, finished.output)
    if step.variant is not None and code != RESTART:
        if code is None:
            failure = Failure("timed_out", f"{step.doing}: did not finish in {step.limit_s:g} s. See `timeout:`.")
        else:
            failure = Failure("crashed", f"{step.doing}: the process {finished.describe()}")
        task.fail(step.variant, step.point, failure)
    elif step.by_problem and code == -signal.SIGKILL:
        task.leave_out(step.size, "the process was killed, as Linux does when the host runs out of memory")
    elif step.by_problem and code != RESTART:
        raise ProblemError(f"{task.study.problem}: {step.doing}, the process {finished.describe()}")
    return processes.Finished(1 if code == 0 else code, finished.output)
