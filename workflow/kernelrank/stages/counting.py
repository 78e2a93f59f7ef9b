"""The profile stage's second half: one variant under Nsight Compute."""

import dataclasses
from pathlib import Path

from kernelrank.formats.captures import Capture, Counters
from kernelrank.measure.worker.supervisor import run_worker
from kernelrank.measure.worker.task import Task
from kernelrank.planning.jobs import VariantJob
from kernelrank.profilers.ncu import command, report
from kernelrank.profilers.nsys.command import environment
from kernelrank.stages.profiled import contenders, run_program
from kernelrank.support import tools
from kernelrank.support.errors import KernelrankError

# How much longer than a variant's timeout a step may take.
NCU_PATIENCE = 10


def count(job: VariantJob, task: Task, folder: Path, capture: Capture) -> None:
    variant = job.variant
    size = job.study.largest_size(variant)
    labels = contenders(task.alive_at(variant.name, job.study.sizes[size]), folder, [size])
    task.builds = {variant.name: task.builds[variant.name].only(labels)}
    for index, group in enumerate([[label] for label in labels] if variant.standalone else [labels]):
        path = folder / f"counters{index or ''}{report.SUFFIX}"
        try:
            stretches = _counted(job, task, group, path, variant.own_counters)
        except KernelrankError as error:
            capture.notes.append(f"No counters: {error}")
            return
        capture.counters |= dict(zip(group, stretches, strict=False))
        capture.reports |= dict.fromkeys(group, str(path))
        found = [f"{name}." for stretch in stretches for counters in stretch for name in counters.own]
        capture.notes += [
            f"This GPU has no counter {name}. `ncu --query-metrics` lists those that it has."
            for name in variant.own_counters
            if not any(each.startswith(f"{name}.") for each in found)
        ]


def _counted(job: VariantJob, task: Task, labels: list[str], path: Path, own: list[str]) -> list[list[Counters]]:
    ncu, log, task = tools.find("ncu"), path.with_name("ncu.log"), dataclasses.replace(task, failures={})
    if not ncu:
        raise KernelrankError(tools.missing("ncu"))
    path.unlink(missing_ok=True)
    wrapper = command.wrapper(ncu, path.resolve(), bool(job.variant.standalone), len(labels), own)
    if job.variant.standalone:
        finished = run_program(job, task, labels[0], wrapper, log, NCU_PATIENCE)
    else:
        finished = run_worker(task, log, wrapper, environment(), NCU_PATIENCE)
    if refused := [name for name in own if command.refuses(finished.output, name)]:
        return _counted(job, task, labels, path, [name for name in own if name not in refused])
    for points in task.failures.values():  # after a failure, stretches no longer line up with points
        raise KernelrankError(next(iter(points.values())).message)
    stretches = report.read_counters(report.launches_in(path), job.variant.texts(), own) if path.exists() else []
    if not any(stretches):
        raise KernelrankError(command.refusal(finished.output))
    return stretches
