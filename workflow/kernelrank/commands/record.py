"""`kernelrank record`: the last run's measurements to a recording that says nothing of the host or its user."""

import argparse
import copy
import dataclasses
import hashlib
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelrank.commands.options import add_config
from kernelrank.config.model import Study
from kernelrank.formats import recording
from kernelrank.formats.captures import Capture
from kernelrank.formats.profile import Profiles
from kernelrank.formats.recording import Recorded, Recording
from kernelrank.formats.sites import CAPTURED, Captured
from kernelrank.formats.summary import load_summary
from kernelrank.kinds import load_studies
from kernelrank.profilers.nsys.extract import extract
from kernelrank.stages.jobs import Placed, StudyJob, read_job
from kernelrank.stages.judge import measurements
from kernelrank.store import keys, layout, portable, present
from kernelrank.support import files, serial, units
from kernelrank.support.errors import KernelrankError
from kernelrank.support.scrub import scrubber

# With a dozen variants, a study then stays near 1 MB.
MAX_TRACE_BYTES = 80_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("studies", nargs="*", metavar="STUDY")


def run(options: argparse.Namespace) -> int:
    for study in recordable(load_studies(options.config, options.studies), named=bool(options.studies)):
        print(f"{study.name}: {units.amount(record(study), 'B')} in {study.recording}")
    return 0


def _scrubbed(value: Any, scrub: Callable[[str], str], key: str = "") -> Any:
    """Free text only: names that the configuration gave must go on matching it."""
    if isinstance(value, dict):
        return {name: _scrubbed(item, scrub, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, scrub, key) for item in value]
    free_text = key in ("message", "notes", "warnings", "name", "kernel", "row", "domain", "file")
    return scrub(value) if isinstance(value, str) and free_text else value


def recordable(studies: dict[str, Study], named: bool) -> list[Study]:
    """The studies that use a GPU. Unless they were named, only those that the last run included."""
    on_gpu = [study for study in studies.values() if any(variant.may_use_gpu for variant in study.variants.values())]
    if not on_gpu:
        raise KernelrankError("Nothing to record: a study that uses no GPU is measured on every machine.")
    in_last_run = load_summary(layout.SUMMARY).studies if layout.SUMMARY.exists() and not named else studies
    chosen = [study for study in on_gpu if study.name in in_last_run] or on_gpu
    for study in chosen:  # so that either all are recorded or none
        _last_run(study)
    return chosen


def record(study: Study) -> int:
    """Write the recording, and return its size in bytes."""
    job, variants = _last_run(study)
    scrub, folder = scrubber(), Path(study.recording)
    measured, captures = measurements(job), serial.load(layout.output("profile", job.timing), dict[str, Capture])
    parsed = serial.load(layout.output("parse", layout.current_verdict(study.name)), dict[str, Profiles])
    measured.profiles = {name: profiles for name, profiles in parsed.items() if name in variants}
    recorded = Recorded(measured)
    contents: dict[str, bytes] = {}
    for name in list(measured.profiles):
        if (packed := _pack_traces(name, captures[name], scrub)) is None:
            profiles = measured.profiles[name]
            profiles.parts = [dataclasses.replace(part, trace=None, counters_report=None) for part in profiles.parts]
        else:
            recorded.captures[name] = packed[0]
            contents |= packed[1]
            del measured.profiles[name]
    contents[recording.MEASUREMENTS] = lzma.compress(serial.dumps(_scrubbed(serial.plain(recorded), scrub)).encode())
    if study.subject:
        captured = serial.load(layout.output("capture", job.study.dialect.capture), Captured)
        contents[CAPTURED] = serial.dumps(_scrubbed(serial.plain(captured), scrub)).encode()
    for path, data in contents.items():
        files.write(folder / path, data)
    reads = {name: portable.project_files(placed.store) for name, placed in variants.items()}
    manifest = Recording(
        format=recording.FORMAT,
        date=measured.timing.date,
        machine=measured.timing.machine,
        keys={name: variant.key for name, variant in variants.items()},
        products={name: variant.product for name, variant in variants.items() if variant.product},
        digest=hashlib.sha256(b"".join(contents.values())).hexdigest()[:16],
        reads=reads,
        finalists={name: search.finalists for name, search in measured.searches.items()},
        optional=portable.not_in_checkouts({path for paths in reads.values() for path in paths}),
    )
    serial.save(folder / recording.MANIFEST, manifest, indent=2)
    for stale in (folder / recording.TRACES).glob("*.sqlite.xz"):
        if str(stale.relative_to(folder)) not in contents:
            stale.unlink()
    return sum(map(len, contents.values()))


def _last_run(study: Study) -> tuple[StudyJob, dict[str, Placed]]:
    remedy = "Run `snakemake --cores 1 report` on a machine with a GPU first."
    if not (layout.current_verdict(study.name) / layout.JOB).exists():
        raise KernelrankError(f"{study.name}: there are no results to record. {remedy}")
    job = read_job(layout.current_verdict(study.name), StudyJob)
    if job.origin != "measured" or not job.machine.gpu:
        raise KernelrankError(f"{study.name}: the last results were not measured on a GPU. {remedy}")
    variants = job.variants
    for name, variant in study.variants.items():
        if name not in variants or variants[name].key != keys.variant_key(study, variant):
            raise KernelrankError(f"{study.name}: {name} has changed since it was measured. {remedy}")
    now = present.Present()
    for reads in filter(None, (now.stored(placed.store) for placed in variants.values())):
        for path in now.changed_files(reads):
            raise KernelrankError(f"{study.name}: {path} has changed since the study was measured. {remedy}")
    return job, {name: variants[name] for name, variant in study.variants.items() if not variant.imported}


def _pack_traces(name: str, capture: Capture, scrub: Callable[[str], str]) -> tuple[Capture, dict[str, bytes]] | None:
    """None if they are too long to keep."""
    paths = list(dict.fromkeys(part.trace for part in capture.parts))
    stored = {path: f"{recording.TRACES}/{files.slug(name)}.{index}.sqlite.xz" for index, path in enumerate(paths)}
    packed: dict[str, bytes] = {}
    for path in paths:
        database = extract(Path(path), scrub)
        if len(database) > 20 * MAX_TRACE_BYTES:  # not worth compressing to find out
            return None
        packed[stored[path]] = lzma.compress(database)
    if sum(map(len, packed.values())) > MAX_TRACE_BYTES:
        return None
    moved = copy.copy(capture)
    moved.reports, moved.covers = {}, []
    moved.parts = [dataclasses.replace(part, trace=stored[part.trace]) for part in capture.parts]
    return moved, packed
