"""The judge stage: one study's files to its part of the summary."""

import dataclasses
from pathlib import Path

from kernelrank.analysis import applying
from kernelrank.analysis import judge as judging
from kernelrank.analysis.description import describe
from kernelrank.config.model import Study
from kernelrank.formats import history
from kernelrank.formats.measurements import Timing
from kernelrank.formats.profile import Measurements, Profiles
from kernelrank.formats.sites import Captured, Chosen
from kernelrank.formats.summary import Origin, StudyResult
from kernelrank.stages.jobs import StudyJob, read_job
from kernelrank.store import layout, present
from kernelrank.support import code_text, files, serial

# Enough for any kernel that a person wrote; generated ones would swell the page.
MAX_SOURCE_CHARACTERS = 60_000
MAX_EARLIER_FAILURES = 10
PROFILES_TO_COME = "The profilers are still running. This page is written again when they have finished."
MAX_NAMED = 5


def measurements(job: StudyJob) -> Measurements:
    """Without the profiles."""
    if not job.timing:
        return Measurements(Timing())
    measured = serial.load(Path(job.timing, layout.CHECKS), Measurements)
    return dataclasses.replace(measured, timing=serial.load(layout.output("measure", job.timing), Timing))


def as_measured(study: Study, measured: Measurements) -> Study:
    """With each search's finalists, and without the sizes at which a check ran out of memory."""
    study = study.with_finalists(measured.searches)
    for name, check in measured.checks.items():
        study = study.without_sizes(name, check.unfit)
    return study


def judge(folder: Path) -> None:
    parsed = layout.output("parse", folder)
    profiles = serial.load(parsed, dict[str, Profiles]) if parsed.exists() else {}
    serial.save(layout.output("judge", folder), judged(read_job(folder, StudyJob), profiles))


def _profiles_so_far(job: StudyJob) -> dict[str, Profiles]:
    kept = {name: layout.parsed(each.folder, job.parser) for name, each in job.variants.items()}
    found = {name: serial.load(path, Profiles) for name, path in kept.items() if path.exists()}
    return {
        name: variant.read_profiles()
        for name, variant in job.study.variants.items()
        if variant.imported and name not in found
    } | found


def _unsettled(job: StudyJob) -> list[str]:
    records = filter(None, (present.stored(each.store) for each in job.variants.values()))
    paths = sorted({path for reads in records for path in reads.unsettled})
    named = ", ".join(paths[:MAX_NAMED]) + f" and {len(paths) - MAX_NAMED} more" * (len(paths) > MAX_NAMED)
    return [f"{named} changed during the run, so these figures may be stale. The next run measures again."] * bool(
        paths
    )


def judged(job: StudyJob, profiles: dict[str, Profiles] | None = None) -> StudyResult:
    """With no `profiles`, ahead of the profilers."""
    measured = dataclasses.replace(measurements(job), profiles=_profiles_so_far(job) if profiles is None else profiles)
    study = job.study.with_finalists(measured.searches)
    texts = {name: variant.texts() for name, variant in study.variants.items()}
    about = {name: describe(variant, job.variants[name].key, texts[name]) for name, variant in study.variants.items()}
    result = judging.judge(study, measured, job.origin, about, _model(study, measured, job.origin))
    if study.subject:
        result.site_of, result.site = study.subject.model_study or None, study.subject.site
        result.notes += study.notes
    result.warnings = _unsettled(job) + result.warnings
    result.notes += [PROFILES_TO_COME] * (profiles is None and "parse" in job.needs)
    for attempt in history.read(layout.history(study.name)):
        variant = result.variants.get(attempt.variant)
        if (
            variant
            and attempt.status in history.FAILED
            and (attempt.key, attempt.status) != (variant.about.key, variant.status)
        ):
            variant.about.earlier_failures = [*variant.about.earlier_failures, attempt][-MAX_EARLIER_FAILURES:]
    problem = {study.problem: files.read_text(study.problem)} if study.problem else {}
    result.sources = {path: _shortened(text) for each in (*texts.values(), problem) for path, text in each.items()}
    docstring = code_text.idea(study.problem, problem[study.problem]) if study.problem else ""
    result.problem, result.definition = study.problem, "\n\n".join(filter(None, (study.description, docstring)))
    return result


def _model(study: Study, measured: Measurements, origin: Origin) -> applying.Model:
    steps = {}
    if study.subject and not study.is_pending and (origin != "recorded" or measured.timing.sizes):
        steps = serial.load(layout.output("capture", study.dialect.capture), Captured).steps
    chosen = {
        name: [serial.load(layout.output("choose", folder), Chosen) for folder in variant.winners.values()]
        for name, variant in study.variants.items()
        if variant.winners
    }
    return applying.Model(steps, chosen)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_SOURCE_CHARACTERS else text[:MAX_SOURCE_CHARACTERS] + "\n… (cut here)\n"
