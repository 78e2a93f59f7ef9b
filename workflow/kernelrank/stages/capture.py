"""The profile stage: one variant under nsys, and under Nsight Compute if it asks for counters.

A profiler that is missing or fails costs the explanation, never the rank, so all trouble here is a note.
"""

import contextlib
import dataclasses
import importlib.util
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelrank.formats import recording
from kernelrank.formats.builds import Build
from kernelrank.formats.captures import Capture, Captured
from kernelrank.formats.profile import iteration_range
from kernelrank.measure.gpu import claims, machine
from kernelrank.measure.worker.supervisor import run_worker
from kernelrank.measure.worker.task import Task
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob, read_job
from kernelrank.planning.tasks import as_profiled, passing_build, running
from kernelrank.profilers.nsys import command, session
from kernelrank.stages.counting import count
from kernelrank.stages.profiled import contenders, run_program
from kernelrank.support import files, knock, processes, serial, tools, usercode
from kernelrank.support.errors import KernelrankError

# How much longer than a variant's timeout a step may take.
NSYS_PATIENCE = 3


def profile(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    capture = Capture()
    if job.mode == "recorded":
        capture = _unpack(job, folder)
    elif (build := passing_build(folder)).points:
        job = as_profiled(job, folder)
        build = build.only(contenders(list(build.points), folder, job.variant.sizes))
        has_both = job.variant.counters and not job.variant.standalone  # profilers at once
        seated = job.seats > 1 or (has_both and claims.seats_on(machine.describe()) > 1)
        capture, failed = _capture(job, build, folder, seated)
        if failed and seated:  # a neighbour, or the other profiler, may have taken the memory
            capture = _capture(dataclasses.replace(job, seats=1), build, folder, seated=False)[0]
    serial.save(layout.output("profile", folder), capture)


def _capture(job: VariantJob, build: Build, folder: Path, seated: bool) -> tuple[Capture, bool]:
    """Run the profilers. Also returns whether the variant or its problem failed under one."""
    capture, failed = Capture(), False
    with running("trace", job, {job.variant.name: build}, folder) as task:
        task.seated = seated
        counting = dataclasses.replace(task, purpose="count", folder=f"{task.folder}/count", failures={})
        # Most of a profiler's time is its start, and workers take turns on the GPU. A program does not.
        with ThreadPoolExecutor(1 if job.variant.standalone else 2) as pool:
            runs = [pool.submit(_trace, job, task, folder, capture)]
            runs += [pool.submit(count, job, counting, folder, capture)] if job.variant.counters else []
        for run in runs:
            try:
                run.result()
            except KernelrankError as error:  # a profiler takes memory that the problem may need
                capture.notes.append(f"Not profiled: {error}")
                failed = True
    return capture, failed or bool(task.failures) or any(map(usercode.NO_MEMORY.search, capture.notes))


def _unpack(job: VariantJob, folder: Path) -> Capture:
    capture = recording.contents(job.study.recording).captures.get(job.variant.name, Capture())
    capture.reports, paths = {}, {}
    for index, stored in enumerate(dict.fromkeys(part.trace for part in capture.parts)):
        paths[stored] = str(_report(folder, index).with_suffix(".sqlite"))
        files.write(paths[stored], recording.unpack(Path(job.study.recording, stored)))
    capture.parts = [dataclasses.replace(part, trace=paths[part.trace]) for part in capture.parts]
    return capture


def _report(folder: Path, index: int) -> Path:
    return folder / f"trace{index or ''}.nsys-rep"


def _trace(job: VariantJob, task: Task, folder: Path, capture: Capture) -> None:
    nsys, variant = tools.find("nsys"), job.variant
    if not nsys or not (variant.standalone or importlib.util.find_spec("nvtx")):
        missing = tools.missing("nsys") if not nsys else "the nvtx package is not installed (pip install nvtx)."
        capture.notes.append(f"Not profiled: {missing}")
        return
    sizes, largest = job.study.sizes, job.study.largest_size(variant)
    for index, label in enumerate(task.alive_at(variant.name, sizes[largest]) if variant.standalone else [""]):
        report, log = _report(folder, index), folder / "nsys.log"
        database = report.with_suffix(".sqlite")
        database.unlink(missing_ok=True)
        wrapper = command.wrapper(nsys, report)
        if variant.standalone:
            finished = run_program(job, task, label, wrapper, log, NSYS_PATIENCE)
            parts = [Captured(largest, label, str(database))]
        else:
            finished = _in_session(nsys, task, report, log) or run_worker(
                task, log, wrapper, command.environment(), NSYS_PATIENCE
            )
            pairs = [(size, point) for size in variant.sizes for point in task.alive_at(variant.name, sizes[size])]
            parts = [Captured(size, point, str(database), iteration_range(size, point)) for size, point in pairs]
        problem = command.why_no_export(report, finished)
        if finished.code != 0 and not problem and variant.standalone:
            problem = f"under nsys, the program {finished.describe()}"
        capture.notes += [
            f"Not profiled: {failure.message}" for failure in task.failures.get(variant.name, {}).values()
        ]
        if problem:
            capture.notes.append(f"Not profiled: {problem}")
        else:
            capture.parts += parts


def _in_session(nsys: str, task: Task, report: Path, log: Path) -> processes.Finished | None:
    """Trace under the run's shared nsys. None if that fails, as it does with versions that cannot follow a fork."""
    if not (folder := os.environ.get(knock.VARIABLE)):
        return None
    finished, trial = None, dataclasses.replace(task, failures={})
    with session.capturing(nsys, folder, report, log) as nursery, contextlib.suppress(EOFError, ConnectionError):
        finished = nursery and run_worker(trial, log, nursery, command.environment(), NSYS_PATIENCE)
    if finished and finished.code == 0 and not trial.failures and session.has_calls(report.with_suffix(".sqlite")):
        return finished
    report.with_suffix(".sqlite").unlink(missing_ok=True)
    return None
