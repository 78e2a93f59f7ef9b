"""Sums over a kernel's source lines, and its stalls in plain words."""

from collections import Counter
from collections.abc import Callable, Iterable

from kernelrank.formats.captures import Counters, Line

WARP = 32
# By Nsight Compute's name for the reason. Each follows "its warps are".
STALLS = {
    "long_scoreboard": "waiting for global memory",
    "short_scoreboard": "waiting for shared memory or a special function",
    "lg_throttle": "queuing for global memory",
    "mio_throttle": "queuing for shared memory or a special function",
    "tex_throttle": "queuing for the texture or float64 unit",
    "math_pipe_throttle": "queuing for an arithmetic pipe",
    "barrier": "waiting at a barrier",
    "membar": "waiting at a memory fence",
    "drain": "waiting for their stores to finish",
    "wait": "waiting for the previous result",
    "branch_resolving": "waiting for a branch",
    "no_instructions": "waiting for instructions",
    "imc_miss": "waiting for a constant",
    "dispatch_stall": "waiting to be dispatched",
    "gmma": "waiting for the tensor cores",
    "warpgroup_arrive": "waiting for their warp group",
    "sleeping": "sleeping",
    "not_selected": "ready, behind other warps",
    "selected": "running",
}

NO_STALLS = ("not_selected", "selected")

Amount = Callable[[Line], float]


def stall_words(reason: str) -> str:
    return STALLS.get(reason, reason.replace("_", " "))


def total(kernel: Counters, amount: Amount) -> float:
    return sum(map(amount, kernel.lines))


def share(kernel: Counters, part: Amount, whole: Amount) -> float:
    return min(total(kernel, part) / (total(kernel, whole) or 1), 1.0)


def samples(line: Line) -> float:
    return line.samples


def stalled(reason: str) -> Amount:
    return lambda line: line.stalls.get(reason, 0)


def executed(*classes: str) -> Amount:
    return lambda line: sum(line.mix.get(each, 0) for each in classes)


def stray_sectors(line: Line) -> float:
    """The sectors that a better layout would save. An atomic's do not count: it goes where its data says."""
    return 0 if line.mix.get("atomic") else line.wasted_sectors


def conflicts(line: Line) -> float:
    return 0 if line.mix.get("atomic") else line.bank_conflicts


def idle_lanes(line: Line) -> float:
    """In instructions of a whole warp."""
    return line.instructions - line.lanes / WARP if line.lanes else 0


def main_stall(lines: Iterable[Line]) -> tuple[str, float] | None:
    """The commonest reason for which warps could not run, and its share of the samples."""
    reasons = Counter[str]()
    for line in lines:
        reasons.update(line.stalls)
    ordered = sorted(+reasons, key=lambda reason: (reason in NO_STALLS, -reasons[reason]))
    return (ordered[0], reasons[ordered[0]] / reasons.total()) if ordered else None


def worst(kernel: Counters, amount: Amount) -> Line | None:
    return max((line for line in kernel.lines if line.file and amount(line) > 0), key=amount, default=None)


def place(file: str, line: int | None) -> str:
    return f"{file.rpartition('/')[2]}:{line}"
