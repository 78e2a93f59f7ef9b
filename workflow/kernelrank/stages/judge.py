"""The judge stage: one study's files to its part of the summary."""

from pathlib import Path

from kernelrank.analysis import judge as judging
from kernelrank.analysis.description import describe
from kernelrank.formats import history, recording
from kernelrank.formats.measurements import Check, Timing
from kernelrank.formats.profile import Measurements, Profiles
from kernelrank.formats.searches import Search
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, read_job
from kernelrank.planning.reuse import caveats
from kernelrank.support import code_text, files, serial

# Enough for any kernel that a person wrote; generated ones would swell the page.
MAX_SOURCE_CHARACTERS = 60_000
MAX_EARLIER_FAILURES = 10


def gather(job: StudyJob) -> Measurements:
    measured = Measurements(serial.load(layout.output("time", job.timing), Timing) if job.timing else Timing())
    for name, folder in job.variants.items():
        if not job.study.variants[name].imported:
            measured.checks[name] = serial.load(layout.output("check", folder), Check)
        if (parsed := layout.output("parse", folder, job.parser)).exists():
            measured.profiles[name] = serial.load(parsed, Profiles)
    measured.searches = {
        name: serial.load(layout.output("search", folder), Search) for name, folder in job.searches.items()
    }
    if replayed := [name for name, mode in job.modes.items() if mode == "recorded" and job.study.variants[name].search]:
        recorded = recording.contents(job.study.recording).measurements.searches
        measured.searches |= {name: recorded[name] for name in replayed}
    return measured


def judge(folder: Path) -> None:
    job = read_job(folder, StudyJob)
    study = job.study
    texts = {name: variant.texts() for name, variant in study.variants.items()}
    about = {name: describe(variant, job.keys[name], texts[name]) for name, variant in study.variants.items()}
    result = judging.judge(study, gather(job), job.origin, about)
    result.warnings = caveats.warnings(job) + result.warnings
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
    serial.save(layout.output("judge", folder), result)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_SOURCE_CHARACTERS else text[:MAX_SOURCE_CHARACTERS] + "\n… (cut here)\n"
