"""The parse stage: one variant's traces to profiles, and their tables to CSV."""

import dataclasses
import functools
from pathlib import Path

from kernelrank.analysis.traces.events import Trace
from kernelrank.analysis.traces.overview import profile_of, require_gpu_work
from kernelrank.formats import recording
from kernelrank.formats.captures import Capture, Captured
from kernelrank.formats.profile import DOMAIN, TABLES, Profile, ProfileAt, Profiles
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob, read_job
from kernelrank.planning.tasks import as_profiled
from kernelrank.profilers.nsys.sqlite import read_sqlite
from kernelrank.support import files, serial, spreadsheet
from kernelrank.support.errors import KernelrankError


def parse(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    if job.variant.imported:
        result = job.variant.read_profiles()
    else:
        capture = serial.load(layout.output("profile", folder), Capture)
        job = as_profiled(job, folder)
        result = _captured(capture, job.study.largest_size(job.variant))
        if job.mode == "recorded" and not capture.parts:
            result = recording.contents(job.study.recording).measurements.profiles.get(job.variant.name, result)
    for table, row_type in TABLES.items() if result.parts else ():
        columns = [field.name for field in dataclasses.fields(row_type)]
        columns.sort(key=lambda column: column not in ("name", "operation"))
        rows = [
            [part.size, part.point, part.profile.iterations, *(getattr(row, column) for column in columns)]
            for part in result.parts
            for row in getattr(part.profile, table) or []
        ]
        files.write(folder / f"{table}.csv", spreadsheet.to_csv(["size", "point", "iterations", *columns], rows))
    serial.save(layout.output("parse", folder, job.parser), result)


def _captured(capture: Capture, largest: str) -> Profiles:
    """Every size keeps its timeline, since the timing may yet lose the largest."""
    result, read = Profiles(notes=list(capture.notes)), functools.lru_cache(maxsize=1)(_read)
    for part in capture.parts:
        try:
            profile = _profile(read(part.trace), part)
        except KernelrankError as error:
            result.notes.append(f"Not profiled: {error}")
            continue
        if part.size == largest and profile.split:
            profile.counters = capture.counters.get(part.point, [])
        result.parts.append(ProfileAt(part.size, part.point, profile, part.trace, capture.reports.get(part.point)))
    result.notes = list(dict.fromkeys(result.notes))
    return result


def _read(path: str) -> Trace:
    trace = read_sqlite(Path(path))
    require_gpu_work(trace)
    return trace


def _profile(trace: Trace, part: Captured) -> Profile:
    if part.range is None:
        return profile_of(trace)
    iterations = trace.ranges_named(part.range, DOMAIN)
    if iterations.empty:
        raise KernelrankError(f"the trace has no NVTX range for size {part.size}")
    # Nothing else runs in the worker, so what any of its threads launches is the variant's: torch's backward pass too.
    profile = profile_of(trace.within(iterations, any_thread=True))
    profile.iterations = len(iterations)
    return profile
