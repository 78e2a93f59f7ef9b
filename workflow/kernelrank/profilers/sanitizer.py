"""How compute-sanitizer is run, and what its report means."""

import re
from dataclasses import dataclass

from kernelrank.formats.builds import Failure
from kernelrank.support import processes

TOOLS = ("memcheck", "racecheck")
MAX_REPORT_LINES = 6
# Parts of the names of libraries' kernels. They share memory in ways that racecheck reports, and are not on trial.
LIBRARY_KERNELS = (
    *("2at6native", "cublas", "cudnn", "nvjet", "xmma", "cupy_", "kernelrank_"),
    *("cutlass_7", "cutlass_8", "cutlass3x_sm"),  # as cuBLAS names them, and a user's own CUTLASS kernel is not
)
# The kernels of CUB and Thrust themselves. A user's kernel that takes one of their types is not among them.
LIBRARY_NAMESPACES = "^_ZN(3cub|6thrust)"
FAULT = re.compile(
    r"(Potential )?invalid |Race reported|Potential \w+ hazard|Misaligned|Malloc/Free|Out-of-range|Barrier error", re.I
)
SEVERITY = re.compile(r"(?:(Error|Warn(?:ing)?|Info): )?(?:\(Warp Level Programming\) )?", re.IGNORECASE)
ACCESS = re.compile(r"(?:access|Thread \S+) at (.*)")
IN_LIBRARY = re.compile(r" in \S*include/(\S+/)?(cub|thrust|cutlass|cute|cuda)/\S+:\d+")
SUMMARY = re.compile(r"^=+ (?:ERROR SUMMARY: |RACECHECK SUMMARY: .*\()(\d+) error", re.MULTILINE)
OWN_FAULT = "Internal Sanitizer Error"
TROUBLE = re.compile(rf"^=+ (?:Error: (.*)|(.*(?:{OWN_FAULT}|didn't terminate).*))", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    """What the sanitizer found. With none of these, the point is clean."""

    fault: Failure | None = None
    doubt: str = ""  # why the sanitizer could not tell
    hazard: str = ""  # what it reports, and may be meant


def wrapper(sanitizer: str, tool: str) -> list[str]:
    options = ["--show-backtrace=no", "--target-processes=all", "--report-api-errors=no"]
    if tool == "racecheck":
        options += [f"--kernel-name-exclude=kns={part}" for part in LIBRARY_KERNELS]
        options += [f"--kernel-name-exclude=regex={LIBRARY_NAMESPACES}", "--strip-paths=no", "--print-limit=0"]
    return [sanitizer, f"--tool={tool}", *options]


def _reports(output: str) -> list[list[str]]:
    """Each begins on a line that is not indented."""
    reports: list[list[str]] = []
    for indent, text in re.findall(r"^=+ ( *)(\S.*)", output, re.MULTILINE):
        if not indent or not reports:
            reports.append([])
        reports[-1].append(text)
    return reports


def _may_be_meant(report: list[str]) -> bool:
    """NVIDIA calls a hazard within one warp a warning. CUB and CUTLASS order accesses in ways that it cannot see."""
    accesses = [match[1] for match in map(ACCESS.search, report) if match]
    is_mild = report[0].lower().startswith(("warn", "info"))
    return is_mild or (bool(accesses) and all(map(IN_LIBRARY.search, accesses)))


def read_outcome(tool: str, finished: processes.Finished) -> Outcome:
    """Clean takes a summary of no errors and a clean exit."""

    def shown(report: list[str]) -> str:
        return f"compute-sanitizer {tool}: " + re.sub(r" in /\S*/", " in ", "\n".join(report[:MAX_REPORT_LINES]))

    output, reports = finished.output, _reports(finished.output)
    found = [each for each in reports if FAULT.match(SEVERITY.sub("", each[0], count=1))]
    for report in (each for each in found if not _may_be_meant(each)):
        return Outcome(Failure("wrong", shown(report)))
    if trouble := TROUBLE.search(output) if not found else None:
        return Outcome(doubt=f"compute-sanitizer {tool}: {trouble[1] or trouble[2]}")
    counts = [int(count) for count in SUMMARY.findall(output)]
    if sum(counts) > sum(not each[0].lower().startswith(("warn", "info")) for each in found):
        return Outcome(Failure("wrong", shown([line for each in reports[1:] if each not in found for line in each])))
    if not counts or finished.code != 0:
        ending = processes.Finished(finished.code, "").describe()
        return Outcome(doubt=f"compute-sanitizer {tool} {ending}" + ("" if counts else " and gave no summary"))
    return Outcome(hazard=shown(found[0]) if found else "")
