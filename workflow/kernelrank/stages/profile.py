"""The profile stage: each of a study's variants under the profilers, or its traces out of the recording."""

import dataclasses
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelrank.config.model import Study
from kernelrank.device import claims
from kernelrank.engine import profiling
from kernelrank.engine.task import Placement, Task
from kernelrank.formats import recording
from kernelrank.formats.captures import Capture
from kernelrank.formats.profile import Measurements
from kernelrank.stages.jobs import StudyJob, read_job
from kernelrank.stages.judge import as_measured, measurements
from kernelrank.store import current, layout
from kernelrank.store.points import PointStore
from kernelrank.support import files, serial


def profile(folder: Path) -> None:
    job = read_job(folder, StudyJob)
    if job.origin == "recorded":
        captures = _unpacked(job)
    else:
        measured = measurements(job)
        captures = capture_all(
            job,
            as_measured(job.study, measured),
            measured,
            {name: Path(job.variants[name].folder) for name in job.live},
        )
    serial.save(layout.output("profile", folder), captures)


def _unpacked(job: StudyJob) -> dict[str, Capture]:
    saved = recording.contents(job.study.recording).captures
    captures = {
        name: saved.get(name, Capture())
        for name, each in job.variants.items()
        if each.mode == "recorded" and job.study.variants[name].may_use_gpu
    }
    for name, capture in captures.items():
        paths = {}
        for index, stored in enumerate(dict.fromkeys(part.trace for part in capture.parts)):
            paths[stored] = str(profiling.trace_file(Path(job.variants[name].folder), index))
            files.write(paths[stored], recording.unpack(Path(job.study.recording, stored)))
        capture.reports, capture.parts = (
            {},
            [dataclasses.replace(part, trace=paths[part.trace]) for part in capture.parts],
        )
    return captures


def capture_all(job: StudyJob, study: Study, measured: Measurements, folders: dict[str, Path]) -> dict[str, Capture]:
    """A variant's folder keeps its capture, for as long as that has the points which are wanted."""
    names = [name for name in folders if study.variants[name].may_use_gpu and measured.checks[name].passing]
    names.sort(key=lambda name: not study.variants[name].runs_host_code)  # their libraries are slow to start
    with claims.claim_gpu(job.profile_seats, quiet=True) as card:  # only to choose one: each profiler takes a seat
        pass

    def capture(name: str) -> Capture:
        variant, store, path = study.variants[name], job.variants[name].store, folders[name] / layout.CAPTURE
        labels, largest = _contenders(measured, name), measured.timing.sizes.get(study.largest_size(variant))
        winners = [largest.variants[name].point] if largest and name in largest.variants else labels
        wanted = [f"{variant.sizes} {label} {label in winners}" for label in labels]
        if path.exists() and set(wanted) <= set((kept := serial.load(path, Capture)).covers):
            return kept
        for parsed in folders[name].glob(layout.parsed("", "*").name):
            parsed.unlink()
        folders[name].mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="kernelrank-scratch-", dir=folders[name]) as scratch:
            task = Task(
                study,
                {name: PointStore(store).build(variant).only(labels)},
                scratch,
                placements={name: Placement(store=store)},
            )
            alive = task.alive_at(name, study.sizes[study.largest_size(variant)])
            made = profiling.Profiler(task, [each for each in alive if each in winners], folders[name], card).capture(
                job.profile_seats
            )
        serial.save(path, made := dataclasses.replace(made, covers=wanted))
        return made

    side_by_side = min(job.profile_seats, len(os.sched_getaffinity(0)))
    with current.running([job.variants[name].store for name in job.live]), ThreadPoolExecutor(side_by_side) as pool:
        return dict(zip(names, pool.map(capture, names), strict=True))


def _contenders(measured: Measurements, name: str) -> list[str]:
    """The points that passed, but for any that its sweep has dropped at every size."""
    timed = [each for each in measured.timing.sizes.values() if name in each.variants]
    kept = {each.variants[name].point for each in timed}
    kept |= {label for each in timed for label, point in each.sweeps.get(name, {}).items() if not point.dropped}
    passing = measured.checks[name].passing
    return [label for label in passing if label in kept] or passing
