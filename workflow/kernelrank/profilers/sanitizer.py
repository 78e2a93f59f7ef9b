"""compute-sanitizer over a variant that has passed its check."""

import dataclasses
import os
import re
from pathlib import Path

from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Check
from kernelrank.measure.worker.supervisor import run_worker
from kernelrank.measure.worker.task import Task
from kernelrank.support import tools

# How much longer than usual a step may take under the sanitizer.
PATIENCE = 10
MAX_REPORT_LINES = 6
ERROR = re.compile(r"^=+ (?:Error: )?(Invalid |Race reported|Misaligned|Malloc/Free|Out-of-range|Barrier error)", re.M)
SUMMARY = re.compile(r"^=+ (?:ERROR|RACECHECK) SUMMARY", re.MULTILINE)
REFUSAL = re.compile(r"^=+ Error: (.*(?:not supported|[Ff]ailed to|terminated before).*)", re.MULTILINE)


def sanitize(task: Task, check: Check, log: Path) -> None:
    """Add what the sanitizer finds to `check`. Where it cannot run, that is a note."""
    name = next(iter(task.builds))
    sanitizer = tools.find("compute-sanitizer")
    if not sanitizer:
        check.notes.append(f"Not sanitized: {tools.missing('compute-sanitizer')}")
        return
    # Libraries' own kernels share memory in ways that racecheck reports, so it runs on plain CUDA variants only.
    for tool in ("memcheck",) if task.study.variants[name].runs_host_code else ("memcheck", "racecheck"):
        wrapper = [
            sanitizer,
            f"--tool={tool}",
            "--show-backtrace=no",
            "--target-processes=all",
            "--report-api-errors=no",
        ]
        groups = [check.passing] if check.passing else []
        for labels in groups:
            output = _run(task, name, labels, wrapper, log)
            if (refusal := REFUSAL.search(output)) or not SUMMARY.search(output):
                check.notes.append(
                    f"Not sanitized: {refusal[1] if refusal else f'compute-sanitizer failed; see {log}'}"
                )
                return
            if error := ERROR.search(output):
                if len(labels) > 1:  # the report does not say which point it was
                    groups += [[label] for label in labels]
                    continue
                lines = [line.strip("= ") for line in output[error.start() :].splitlines()[:MAX_REPORT_LINES]]
                report = "\n".join(lines).partition("\n\n")[0]
                check.points[labels[0]].failure = Failure("wrong", f"compute-sanitizer {tool}: {report}")
    check.sanitized = True


def _run(task: Task, name: str, labels: list[str], wrapper: list[str], log: Path) -> str:
    exercise = dataclasses.replace(task, purpose="exercise", builds={name: task.builds[name].only(labels)}, failures={})
    return run_worker(exercise, log, wrapper, os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, PATIENCE).output
