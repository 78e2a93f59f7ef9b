"""The time stage: all of a study's correct variants, in one process on one card."""

import contextlib
from pathlib import Path

from kernelrank.formats import recording
from kernelrank.formats.measurements import Timing
from kernelrank.measure.gpu import claims, machine, monitor
from kernelrank.measure.worker.supervisor import supervise
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, read_job
from kernelrank.planning.tasks import passing_build, running
from kernelrank.support import serial, units
from kernelrank.support.errors import KernelrankError


def time(folder: Path) -> None:
    job = read_job(folder, StudyJob)
    serial.save(layout.output("time", folder), _recorded(job) if job.origin == "recorded" else _live(job, folder))


def _recorded(job: StudyJob) -> Timing:
    timing = recording.contents(job.study.recording).measurements.timing
    current = {name for name, mode in job.modes.items() if mode == "recorded"}
    timing.failures = {name: points for name, points in timing.failures.items() if name in current}
    for size in timing.sizes.values():
        size.variants = {name: samples for name, samples in size.variants.items() if name in current}
        size.sweeps = {name: points for name, points in size.sweeps.items() if name in current}
    return timing


def _live(job: StudyJob, folder: Path) -> Timing:
    builds = {name: build for name, place in job.variants.items() if (build := passing_build(place)).points}
    timing = Timing(machine=job.machine)
    if not builds:
        return timing
    with running("time", job, builds, folder) as task:
        task.ceilings_cache = job.ceilings_cache
        card = claims.claimed_card() if job.gpus else None
        if card and card.name != job.machine.gpu:
            raise KernelrankError(
                f"{job.study.name}: this job got a {card.name}, but its variants were built for a {job.machine.gpu}. "
                "Ask the cluster for one model of GPU (gpu_model in the profile)."
            )
        timing.machine = machine.describe(with_gpu=card is not None)
        if card and (busy := monitor.foreign_load(card)) > monitor.BUSY_UTILISATION:
            timing.warnings.append(f"The GPU was {units.percent(busy)} busy with other work when timing began.")
        serial.save(task.state, timing)
        watcher = monitor.Monitor(card) if card else None
        with watcher or contextlib.nullcontext():
            supervise(task, layout.log("time", folder))
        timing = serial.load(task.state, Timing)
    timing.failures, timing.conditions = task.failures, watcher.conditions() if watcher else None
    only_own = not any(job.study.variants[name].standalone for name in builds) and not task.failures
    if timing.conditions and timing.conditions.added_processes > 1 and only_own:
        timing.warnings.append("Another process began to use the GPU during the timing.")
    return timing
