"""The profile stage's second half: one variant under Nsight Compute."""

from pathlib import Path

from kernelrank.formats.captures import Capture
from kernelrank.measure.worker.supervisor import run_worker
from kernelrank.measure.worker.task import Task
from kernelrank.planning.jobs import VariantJob
from kernelrank.profilers.ncu import counters
from kernelrank.profilers.nsys import command
from kernelrank.stages.profiled import run_program
from kernelrank.support import files, tools

# How much longer than a variant's timeout a step may take.
NCU_PATIENCE = 10


def count(job: VariantJob, task: Task, folder: Path, capture: Capture) -> None:
    ncu, log = tools.find("ncu"), folder / "ncu.log"
    if not ncu:
        capture.notes.append(f"No counters: {tools.missing('ncu')}")
        return
    labels = task.alive_at(job.variant.name, job.study.sizes[job.study.largest_size(job.variant)])
    for index, group in enumerate([[label] for label in labels] if job.variant.standalone else [labels]):
        table = (folder / f"counters{index or ''}.csv").resolve()
        table.unlink(missing_ok=True)
        wrapper = counters.wrapper(ncu, table, from_start=bool(job.variant.standalone), points=len(group))
        if job.variant.standalone:
            finished = run_program(job, task, group[0], wrapper, log, NCU_PATIENCE)
        else:
            finished = run_worker(task, log, wrapper, command.environment(), NCU_PATIENCE)
        text = files.read_text(table) if table.exists() else ""
        stretches = counters.read_counters(text)
        if task.failures or not any(stretches):  # after a failure, stretches no longer line up with points
            failure = next((failure for points in task.failures.values() for failure in points.values()), None)
            capture.notes.append(
                f"No counters: {failure.message if failure else counters.refusal(text + finished.output)}"
            )
            return
        capture.counters |= dict(zip(group, stretches, strict=False))
