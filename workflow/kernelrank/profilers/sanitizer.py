"""compute-sanitizer over a variant that has passed its check."""

import dataclasses
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kernelrank.formats.builds import Failure
from kernelrank.measure.worker.supervisor import run_worker
from kernelrank.measure.worker.task import Task
from kernelrank.support import processes, tools
from kernelrank.support.errors import KernelrankError

# How much longer than usual a step may take under the sanitizer.
PATIENCE = 10
MAX_REPORT_LINES = 6
# Parts of the names of libraries' kernels. They share memory in ways that racecheck reports, and are not on trial.
LIBRARY_KERNELS = (
    *("2at6native", "cublas", "cudnn", "nvjet", "xmma", "cupy_", "kernelrank_"),
    *("cutlass_7", "cutlass_8", "cutlass3x_sm"),  # as cuBLAS names them, and a user's own CUTLASS kernel is not
)
FAULT = re.compile(
    r"^=+ (?:(?:Error|Warning|ERROR|WARN(?:ING)?): )?(?:\(Warp Level Programming\) )?"
    r"(?:(?:Potential )?invalid |Race reported|Potential \w+ hazard|Misaligned|Malloc/Free|Out-of-range|Barrier error)",
    re.MULTILINE | re.IGNORECASE,
)
SUMMARY = re.compile(r"^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+)", re.MULTILINE)
TROUBLE = re.compile(r"^=+ (?:Error: (.*)|(.*(?:Internal Sanitizer Error|didn't terminate).*))", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    """What the sanitizer found. With no fault and no doubt, the point is clean."""

    fault: Failure | None = None
    doubt: str = ""  # why the sanitizer could not tell


def read_outcome(tool: str, finished: processes.Finished) -> Outcome:
    """Clean takes a summary of no errors and a clean exit."""
    output = finished.output
    if fault := FAULT.search(output):
        lines = [line.strip("= ") for line in output[fault.start() :].splitlines()[:MAX_REPORT_LINES]]
        report = "\n".join(lines).partition("\n\n")[0]
        return Outcome(Failure("wrong", f"compute-sanitizer {tool}: {report}"))
    if trouble := TROUBLE.search(output):
        return Outcome(doubt=f"compute-sanitizer {tool}: {trouble[1] or trouble[2]}")
    counts = [int(count) for count in SUMMARY.findall(output)]
    if any(counts):
        said = [line.strip("= ") for line in output.splitlines() if line.startswith("==") and "COMPUTE-SAN" not in line]
        return Outcome(
            Failure("wrong", f"compute-sanitizer {tool}: " + "\n".join(filter(None, said[:MAX_REPORT_LINES])))
        )
    if not counts or finished.code != 0:
        return Outcome(
            doubt=f"compute-sanitizer {tool} {processes.Finished(finished.code, '').describe()}"
            + ("" if counts else " and gave no summary")
        )
    return Outcome()


def sanitize(task: Task, name: str, labels: list[str], sizes: list[str], folder: Path) -> dict[str, Outcome]:
    """Run memcheck and racecheck, and give each point's outcome. The logs go into `folder`."""
    sanitizer = tools.find("compute-sanitizer")
    if not sanitizer:
        return dict.fromkeys(labels, Outcome(doubt=tools.missing("compute-sanitizer")))

    def under(tool: str) -> Outcome:
        wrapper = [
            sanitizer,
            f"--tool={tool}",
            "--show-backtrace=no",
            "--target-processes=all",
            "--report-api-errors=no",
        ]
        if tool == "racecheck":
            wrapper += [f"--kernel-name-exclude=kns={part}" for part in LIBRARY_KERNELS]
        builds, own_folder = {name: task.builds[name].only(labels)}, f"{task.folder}/{tool}"
        exercise = dataclasses.replace(
            task, purpose="exercise", builds=builds, folder=own_folder, failures={}, sizes=sizes
        )
        env = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        try:
            outcome = read_outcome(tool, run_worker(exercise, folder / f"{tool}.log", wrapper, env, PATIENCE))
        except KernelrankError as error:
            return Outcome(doubt=str(error))
        failure = next(iter(exercise.failures.get(name, {}).values()), None)
        return Outcome(doubt=failure.message) if failure and not outcome.fault else outcome

    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(under, ("memcheck", "racecheck")))
    worst = max(outcomes, key=lambda outcome: (bool(outcome.fault), bool(outcome.doubt)))
    if worst.fault and len(labels) > 1:  # the report does not say which point it was
        return {label: sanitize(task, name, [label], sizes, folder)[label] for label in labels}
    return dict.fromkeys(labels, worst)
