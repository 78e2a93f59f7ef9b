"""The end of the time stage: compute-sanitizer over whichever variant would be selected."""

import dataclasses
import math
from collections import Counter
from pathlib import Path

from kernelrank.analysis.standings import Standings
from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Check, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.measure.worker.supervisor import supervise
from kernelrank.measure.worker.task import Task
from kernelrank.planning.jobs import StudyJob
from kernelrank.profilers.sanitizer import Outcome, sanitize
from kernelrank.support import serial

# The sanitizer slows a kernel a thousandfold, so it runs at a timed size only if that is this quick, or the only one.
MAX_SANITIZED_MS = 0.2
# A sweep in which so many points have a fault has it in its source, and the others are not tried.
MAX_FAULTY_POINTS = 2
OUTCOMES = "sanitized.json"


def timed(task: Task) -> Timing:
    return dataclasses.replace(serial.load(task.state, Timing), failures=task.failures, unfit=task.unfit)


def sanitized(job: StudyJob, task: Task, checks: dict[str, Check], log: Path) -> Timing:
    """Sanitize the variant that would be selected, and the next if it fails. Returns the timing with the outcomes."""
    variants = {name: job.study.variants[name] for name in checks}  # without those that are imported
    baseline = job.study.baseline if job.study.baseline in variants else next(iter(variants))
    study, faults = dataclasses.replace(job.study, variants=variants, baseline=baseline), Counter[str]()
    while True:
        timing = timed(task)
        name = Standings(study, Measurements(timing, checks)).selected()
        if name is None or not study.problem or not _wants_sanitizer(study.variants[name]):
            return timing
        outcomes = _outcomes(job, task, timing, name)
        faulty = {label: outcome.fault for label, outcome in outcomes.items() if outcome.fault}
        if not faulty:
            timing.sanitized[name] = next((outcome.doubt for outcome in outcomes.values() if outcome.doubt), "")
            return timing
        faults[name] += len(faulty)
        for label in task.alive(name) if faults[name] >= MAX_FAULTY_POINTS else faulty:
            fault = faulty.get(label) or next(iter(faulty.values()))
            task.fail(
                name,
                label,
                dataclasses.replace(fault, message=f"{fault.message}\n`sanitize: false` turns this check off."),
            )
        if task.alive(name):  # another of its points takes the place
            supervise(task, log)


def _wants_sanitizer(variant: Variant) -> bool:
    """Whether it has yet to be sanitized. With `sanitize: true`, its check has done that."""
    return variant.may_use_gpu and variant.has_own_kernels and not (variant.sanitize or variant.never_sanitize)


def _outcomes(job: StudyJob, task: Task, timing: Timing, name: str) -> dict[str, Outcome]:
    """Sanitize the points that won at some size. A definite outcome is stored, for later timings to reuse."""
    study, folder = job.study, Path(job.variants[name])
    won = {size: each.variants[name] for size, each in timing.sizes.items() if name in each.variants}
    labels = list(dict.fromkeys(samples.point for samples in won.values()))
    known = serial.load(folder / OUTCOMES, dict[str, Outcome]) if (folder / OUTCOMES).exists() else {}
    if wanted := [label for label in labels if label not in known]:
        sizes = list(study.check_sizes)
        for size in study.by_size(list(won)):
            covered = {
                label for each in sizes for label in task.alive_at(name, (study.sizes | study.check_sizes)[each])
            }
            is_first = size == study.by_size(list(won))[0]
            quick = is_first and min(map(min, won[size].on("cold")), default=math.inf) <= MAX_SANITIZED_MS
            sizes += [size] if quick or set(wanted) & set(task.alive_at(name, study.sizes[size])) - covered else []
        known |= sanitize(task, name, wanted, sizes, folder)
        serial.save(folder / OUTCOMES, {label: outcome for label, outcome in known.items() if not outcome.doubt})
    return {label: known[label] for label in labels}
