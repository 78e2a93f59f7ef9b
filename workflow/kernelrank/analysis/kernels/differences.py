"""The counters in which two variants differ, by how much of their gap each can explain.

Less work for a unit saves time only as far as that unit was busy. Less waiting saves it only as far as none was.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelrank.analysis.kernels import limits, lines
from kernelrank.formats.captures import Counters
from kernelrank.formats.summary import Cause
from kernelrank.support import units

Kernels = Sequence[Counters]
Reading = Callable[[Counters], float | None]
# Counters repeat to a percent or two.
NOTABLE_RATIO = 1.1
# A cause that explains less of the gap is not offered as its reason.
EXPLAINS = 1 / 3
TENSOR = "tensor-core instructions"


def _summed(amount: lines.Amount) -> Reading:
    return lambda kernel: lines.total(kernel, amount) * kernel.launches if kernel.lines else None


def _waiting(reason: str) -> Reading:
    return lambda kernel: lines.share(kernel, lines.stalled(reason), lines.samples) if kernel.lines else None


@dataclass(frozen=True)
class Load:
    """Work that a unit must do."""

    name: str
    read: Reading
    unit: str
    strains: tuple[str, ...]
    phrase: str  # takes the faster variant's amount


LOADS = (
    Load("bytes from and to DRAM", limits.dram_bytes, "B", ("dram",), "moves {} to and from DRAM"),
    Load(
        "atomics",
        _summed(lambda line: line.sectors * bool(line.mix.get("atomic"))),
        "",
        ("atomics",),
        "sends {} atomics to L2",
    ),
    Load("bytes through L2", lambda kernel: kernel.l2_bytes, "B", ("l2",), "moves {} through L2"),
    Load(
        "shared-memory wavefronts",
        lambda kernel: kernel.shared_wavefronts,
        "",
        ("shared",),
        "makes {} passes through shared memory",
    ),
    Load(
        "sectors through L1", _summed(lambda line: line.sectors), "", ("l1",), "asks L1 for {} sectors of global memory"
    ),
    Load(
        "float64 instructions",
        _summed(lines.executed("double")),
        "",
        ("fp64", "special"),
        "runs {} float64 instructions",
    ),
    Load("instructions", lambda kernel: kernel.instructions, "", ("issue",), "runs {} instructions"),
    Load(
        "loads from shared memory",
        _summed(lines.executed("shared_load")),
        "",
        ("shared",),
        "runs {} loads from shared memory",
    ),
    Load(
        "loads from global memory",
        _summed(lines.executed("global_load")),
        "",
        ("l1",),
        "runs {} loads from global memory",
    ),
)


@dataclass(frozen=True)
class State:
    """A share that says how well a kernel hides its waiting."""

    name: str
    read: Reading
    more_is_better: bool
    phrase: str


STATES = (
    State("time at barriers", _waiting("barrier"), False, "waits at barriers {} of the time"),
    State("multiprocessors in use", lambda kernel: kernel.sm_active, True, "keeps {} of the multiprocessors in use"),
    State("occupancy", lambda kernel: kernel.achieved_occupancy, True, "hides latency with an occupancy of {}"),
)


def _total(kernels: Kernels, read: Reading) -> float | None:
    values = [read(kernel) for kernel in kernels]
    return None if None in values else sum(filter(None, values))


def _mean(kernels: Kernels, read: Reading) -> float | None:
    weighted = _total(kernels, lambda kernel: None if (value := read(kernel)) is None else value * kernel.duration_ns)
    return None if weighted is None else weighted / (sum(kernel.duration_ns for kernel in kernels) or 1)


def causes(slower: Kernels, faster: Kernels, gap_ns: float) -> list[Cause]:
    """The one that explains most comes first. Of several that explain it all, the more particular."""
    found = []
    tensor = [_total(kernels, _summed(lines.executed("tensor"))) for kernels in (slower, faster)]
    if tensor[0] == 0 and tensor[1]:
        arithmetic_ns = sum(kernel.duration_ns * (1 - limits.pressure(kernel, "dram")) for kernel in slower)
        found.append(Cause(TENSOR, 0, tensor[1], "", arithmetic_ns))
    for load in LOADS:
        slow, fast = _total(slower, load.read), _total(faster, load.read)
        strain_is_known = all(limits.load(kernel).keys() & load.strains for kernel in slower)
        if strain_is_known and slow and fast is not None and slow >= NOTABLE_RATIO * fast:
            busy_ns = sum(kernel.duration_ns * _strain(kernel, load) for kernel in slower)
            found.append(Cause(load.name, slow, fast, load.unit, busy_ns * (1 - fast / slow)))
    idle_ns = sum(kernel.duration_ns * limits.headroom(kernel) for kernel in slower if limits.is_fully_known(kernel))
    slower_ns = sum(kernel.duration_ns for kernel in slower)
    for state in STATES:
        slow, fast = _mean(slower, state.read), _mean(faster, state.read)
        if slow is not None and fast is not None:
            worse, better = (slow, fast) if state.more_is_better else (1 - slow, 1 - fast)
            if better >= NOTABLE_RATIO * worse and better:
                found.append(Cause(state.name, slow, fast, "share", min(idle_ns, slower_ns * (1 - worse / better))))
    return sorted(found, key=lambda cause: -round(min(cause.explains_ns / gap_ns, 1), 1))


def _strain(kernel: Counters, load: Load) -> float:
    """L1's counter includes shared memory."""
    shared = limits.pressure(kernel, "shared") if load.strains == ("l1",) else 0
    return max(limits.pressure(kernel, *load.strains) - shared, 0)


def amount(value: float, unit: str) -> str:
    if unit == "share":
        return units.percent(value)
    return units.amount(value, unit).strip() if value or unit else "no"


def clause(cause: Cause, rival: str) -> str:
    """Its subject is the faster variant."""
    if cause.name == TENSOR:
        return f"multiplies on the tensor cores, which {rival} does not use"
    entries: list[Load | State] = [*LOADS, *STATES]
    entry = next(each for each in entries if each.name == cause.name)
    return f"{entry.phrase.format(amount(cause.faster, cause.unit))}, against {amount(cause.slower, cause.unit)}"
