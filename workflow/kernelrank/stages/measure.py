"""The measure stage: one study through the engine, or out of its recording."""

import contextlib
import dataclasses
import sys
import threading
from pathlib import Path

from kernelrank.analysis import carrying
from kernelrank.config.model import GPU_CLOCKS, Study
from kernelrank.engine import preloading
from kernelrank.engine.building import Builder
from kernelrank.engine.host import Host, Storage
from kernelrank.engine.measuring import Engine
from kernelrank.formats import recording
from kernelrank.formats.builds import Build
from kernelrank.formats.measurements import Check, PointCheck, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.formats.searches import Search
from kernelrank.formats.summary import Description
from kernelrank.stages.jobs import Placed, StudyJob, read_job
from kernelrank.store import current, layout
from kernelrank.store.points import PointStore
from kernelrank.support import serial
from kernelrank.support.errors import KernelrankError

# Imported while the variants are checked.
FOR_A_RANKING = ("kernelrank.analysis.judge", "kernelrank.render.terminal", "scipy.special")


def measure(folder: Path) -> None:
    job = read_job(folder, StudyJob)
    is_shown = job.gpus and job.study.variants.keys() == job.variants.keys()  # an imported variant has no time yet
    if is_shown:
        threading.Thread(target=preloading.import_libraries, args=[FOR_A_RANKING], daemon=True).start()
    measured = _recorded(job) if job.origin == "recorded" else _live(job, folder)
    measured.checks = {name: measured.checks.get(name) or not_run(each) for name, each in job.variants.items()}
    serial.save(folder / layout.CHECKS, dataclasses.replace(measured, timing=Timing()))
    serial.save(layout.output("measure", folder), measured.timing)
    if is_shown:
        _show_early(job, measured)


def _recorded(job: StudyJob) -> Measurements:
    saved = recording.contents(job.study.recording).measurements
    names = [name for name, each in job.variants.items() if each.mode == "recorded"]
    searches = {name: search for name, search in saved.searches.items() if name in names}
    return Measurements(carrying.only(saved.timing, names), {name: saved.checks[name] for name in names}, {}, searches)


def not_run(placed: Placed) -> Check:
    """Each point has the reason why it cannot run here, unless it has a compile error, which says more."""
    check = Check({})
    for label, built in serial.load(layout.output("build", placed.folder), Build).points.items():
        failure = built.failure
        if placed.absence and failure and failure.status == "unavailable" and failure != placed.absence:
            check.notes, failure = [f"Not built on this machine: {failure.message}"], None
        check.points[label] = PointCheck(failure or placed.absence, resources=built.resources)
        check.warnings = list(dict.fromkeys([*check.warnings, *built.warnings]))
    return check


def entries(job: StudyJob, log: Path | None = None) -> dict[str, Storage]:
    """Of the variants that run here. What they print goes to `log`, or else to their own folders."""
    placed = {name: job.variants[name] for name in job.live if not job.variants[name].build_failure}
    return {
        name: Storage(PointStore(each.store), Path(each.folder), log or Path(each.folder, layout.RUN_LOG))
        for name, each in placed.items()
    }


def host(job: StudyJob, log: Path) -> Host:
    return Host(job.machine, log, job.planner, bool(job.gpus), job.seats, Path(job.ceilings))


def searched(job: StudyJob, engine: Engine, builder: Builder, running: dict[str, Storage], name: str) -> Search:
    """A finished search stands, so that its finalists stay the same."""
    if not (path := Path(job.variants[name].folder, layout.SEARCH)).exists():
        from kernelrank.engine.search import search

        needed = {each: running[each] for each in (name, *job.study.variants[name].yardsticks) if each in running}
        serial.save(path, search(engine, builder, job.study, name, needed))
    return serial.load(path, Search)


def _live(job: StudyJob, folder: Path) -> Measurements:
    running, log = entries(job), layout.log("measure", folder)
    if not running:
        return Measurements(Timing(machine=job.machine))
    with (
        current.running([job.variants[name].store for name in running]),
        contextlib.closing(Engine(host(job, log))) as engine,
        contextlib.closing(Builder(job.arch, job.planner, log)) as builder,
    ):
        searches = {
            name: searched(job, engine, builder, running, name) for name in running if job.study.variants[name].search
        }
        earlier, changed = _earlier(job, folder)
        measured = engine.measure(job.study.with_finalists(searches), running, earlier=earlier, changed=changed)
    return dataclasses.replace(measured, searches=searches)


def _earlier(job: StudyJob, folder: Path) -> tuple[Timing | None, list[str]]:
    """The study's timing that has the most of these variants as they are now, and the variants that it lacks."""
    found = []
    for samples in folder.parent.glob(f"*/{layout.output('measure', folder).name}"):
        with contextlib.suppress(KernelrankError):  # of another release
            old = read_job(samples.parent, StudyJob)
            same = {name for name, each in job.variants.items() if old.variants.get(name) == each}
            found += [(len(same), samples.stat().st_mtime, samples, same)] if _settings(old) == _settings(job) else []
    if not found:
        return None, []
    *_, samples, same = max(found, key=lambda each: each[:2])
    return serial.load(samples, Timing), [name for name in job.variants if name not in same]


def _settings(job: StudyJob) -> tuple[object, ...]:
    """What two timings must share to be joined. The host's threads do not show on a GPU's clock."""
    return job.study.baseline, job.study.time_budget_s, job.study.rank_by in GPU_CLOCKS or job.threads


def _show_early(job: StudyJob, measured: Measurements) -> None:
    """For the terminal, while other studies and the profilers are yet to run."""
    from kernelrank.analysis.judge import judge
    from kernelrank.render import terminal

    study: Study = job.study.with_finalists(measured.searches)
    result = judge(study, measured, "measured", {name: Description() for name in measured.checks})
    print(("\r\x1b[K" if sys.stderr.isatty() else "") + terminal.ranking(study.name, result), file=sys.stderr)
