"""The time stage: all of a study's correct variants on one card, and then the sanitizer over the one that wins."""

import contextlib
import dataclasses
from pathlib import Path

from kernelrank.formats import recording
from kernelrank.formats.measurements import Check, Known, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.formats.summary import Description
from kernelrank.measure.gpu import claims, machine, monitor
from kernelrank.measure.worker.supervisor import supervise
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, VariantJob, read_job
from kernelrank.planning.tasks import fitted, passing_build, running
from kernelrank.stages.sanitizing import sanitized, timed
from kernelrank.support import files, serial, tools, units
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
    checks = {name: serial.load(layout.output("check", place), Check) for name, place in job.variants.items()}
    timing, log = Timing(machine=job.machine), layout.log("time", folder)
    if not builds:
        return timing
    job = dataclasses.replace(job, study=fitted(job.study, checks))
    with running("time", job, builds, folder) as task:
        task.ceilings_cache, task.prepares = (
            job.ceilings_cache,
            {name: check.prepares for name, check in checks.items()},
        )
        stored = {name: Path(job.variants[name], layout.KNOWN) for name in builds}
        task.known = {name: serial.load(path, Known) for name, path in stored.items() if path.exists()}
        card = claims.claimed_card() if job.gpus else None
        if card and card.name != job.machine.gpu:
            raise KernelrankError(
                f"{job.study.name}: this job got a {card.name}, but its variants were built for a {job.machine.gpu}. "
                "Ask the cluster for one model of GPU (gpu_model in the profile)."
            )
        timing.machine = machine.describe(with_gpu=card is not None)
        if card and (busy := monitor.foreign_load(card)) > monitor.BUSY_UTILISATION:
            timing.warnings.append(f"The GPU was {units.percent(busy)} busy with other work when timing began.")
        ledgers = {name: read_job(Path(job.variants[name]), VariantJob).ledger for name in builds}
        task.ledgers = {} if timing.warnings else {name: ledger for name, ledger in ledgers.items() if ledger}
        serial.save(task.state, timing)
        watcher = monitor.Monitor(card) if card else None
        with watcher or contextlib.nullcontext():
            supervise(task, log)
        timing = sanitized(job, task, checks, log) if card and tools.find("compute-sanitizer") else timed(task)
    timing.conditions = watcher.conditions() if watcher else None
    only_own = not any(job.study.variants[name].standalone for name in builds) and not task.failures
    if timing.conditions and timing.conditions.added_processes > timing.own_processes and only_own:
        timing.warnings.append("Another process began to use the GPU during the timing.")
    if not timing.warnings:  # what was measured beside other work is not worth keeping
        for name, path in stored.items():
            serial.save(path, _known(timing, name))
    if job.gpus and job.label:
        _show_early(job, Measurements(timing, checks), folder)
    return timing


def _known(timing: Timing, name: str) -> Known:
    sweeps = {size: each.sweeps[name] for size, each in timing.sizes.items() if name in each.sweeps}
    samples = (each.variants[name] for each in timing.sizes.values() if name in each.variants)
    return Known(
        sweeps, {each.point: (each.energy_j, each.power_w) for each in samples if each.energy_j and each.power_w}
    )


def _show_early(job: StudyJob, measured: Measurements, folder: Path) -> None:
    """For the terminal, while the profilers are yet to run."""
    from kernelrank.analysis.judge import judge
    from kernelrank.render import terminal

    if job.study.variants.keys() == measured.checks.keys():  # an imported variant has no time until it is parsed
        result = judge(job.study, measured, "measured", {name: Description() for name in measured.checks})
        files.write(folder / layout.TERMINAL, terminal.ranking(job.study.name, result))
