"""The two ways to carry out an order: in a warm process, or through the workflow's own stages."""

import contextlib
import dataclasses
import multiprocessing
import shutil
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from kernelrank.formats.profile import Measurements
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, write_job
from kernelrank.support import digests, processes
from kernelrank.support.errors import KernelrankError
from kernelrank.trials.order import Order


class Warm:
    """The handle through which `try` commands its warm process, the referee."""

    def __init__(self, order: Order, scratch: Path, log: Path, lasting: bool) -> None:
        self._signature, self._log = self._signature_of(order), log
        self._connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._live, args=(theirs, scratch, lasting))
        self._process.start()
        theirs.close()
        self._busy = False
        self.problem_files: dict[str, str | None] = {}

    def _live(self, connection: Connection, scratch: Path, lasting: bool) -> None:
        self._connection.close()
        processes.end_with_parent()
        from kernelrank.trials import referee

        with contextlib.suppress(KernelrankError):  # the other side sees the connection end, and reads the log
            referee.serve(connection, scratch, self._log, lasting)

    @staticmethod
    def _signature_of(order: Order) -> list[object]:
        study, on_gpu = order.study, any(job.gpus for _, job in order.jobs.values())
        return [study.problem, study.sizes, study.check_sizes, study.rank_by, order.machine, on_gpu]

    def fits(self, order: Order) -> bool:
        """False once the problem, or anything that it read, has changed."""
        unchanged = all(digests.version(path) == version for path, version in self.problem_files.items())
        return unchanged and self._process.is_alive() and self._signature == self._signature_of(order)

    def begin(self, order: Order) -> None:
        self._connection.send(order)

    def result(self) -> Measurements:
        try:
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            tail = processes.Finished(None, processes.logged_after(self._log, 0)).tail
            raise KernelrankError(
                f"The process that runs problem.py ended. Its log is {self._log}.\n{tail}".strip()
            ) from None
        if isinstance(answer, KernelrankError):
            raise answer
        self._busy = True
        measured: Measurements = answer
        return measured

    def settle(self) -> None:
        """Wait until it has stored what it checked, and is idle."""
        if self._busy:
            self._busy = False
            with contextlib.suppress(EOFError, ConnectionError):
                answer = self._connection.recv()
                self.problem_files = answer if isinstance(answer, dict) else {}

    def close(self) -> None:
        self._connection.close()
        if self._process.pid and self._process.is_alive():
            processes.kill_tree(self._process.pid)
        self._process.join()


def run_stage(stage: str, folder: Path, parser: str = "", aloud: bool = False) -> None:
    """As a rule would, unless its output is there."""
    output, log = layout.output(stage, folder, parser), layout.log(stage, folder)
    if not output.exists():
        command = [sys.executable, "-P", "-m", "kernelrank", "stage", "--log", str(log), stage, str(output)]
        said = None if aloud else subprocess.PIPE
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=said, text=True, errors="replace", check=False)
        if done.returncode:
            raise KernelrankError((done.stderr or f"The {stage} stage failed.").strip().rpartition("kernelrank: ")[2])


def through_stages(order: Order, scratch: Path) -> Measurements:
    """Run the workflow's own stages. That is for whole programs, whose timing a warm process would distort."""
    from kernelrank.stages.judge import gather

    for folder, _ in order.jobs.values():
        for stage in ("build", "check"):
            run_stage(stage, folder)
    variants = {name: dataclasses.replace(each, never_sanitize=True) for name, each in order.narrowed.variants.items()}
    job = StudyJob(
        study=dataclasses.replace(order.narrowed, variants=variants),
        origin="measured",
        machine=order.machine,
        variants={name: str(folder) for name, (folder, _) in order.jobs.items()},
        modes={name: each.mode for name, (_, each) in order.jobs.items()},
        keys={},
        timing=str(scratch / "timing"),
        gpus=max(each.gpus for _, each in order.jobs.values()),
        ceilings_cache=str(scratch / "ceilings.json"),
    )
    shutil.rmtree(job.timing, ignore_errors=True)
    write_job(job.timing, job)
    run_stage("time", Path(job.timing))
    return gather(job)
