"""What limits a kernel: its busiest unit, waiting, or too little work."""

from collections.abc import Mapping

from kernelrank.analysis.kernels import lines
from kernelrank.formats.captures import Counters
from kernelrank.support import units

# Unit -> its field of Counters, and its name in a sentence. Of two that are about as busy, the earlier is the cause.
UNITS = {
    "dram": ("dram_throughput", "DRAM"),
    "atomics": ("atomic_throughput", "the atomic unit of L2"),
    "l2": ("l2_throughput", "L2"),
    "shared": ("shared_throughput", "shared memory"),
    "l1": ("l1_throughput", "L1"),
    "tensor": ("tensor_pipe", "the tensor pipe"),
    "fp64": ("fp64_pipe", "the float64 pipe"),
    "special": ("special_pipe", "the pipe for conversions and special functions"),
    "fma": ("fma_pipe", "the FMA pipe"),
    "alu": ("alu_pipe", "the integer and logic pipe"),
    "issue": ("issue_rate", "instruction issue"),
    "sm": ("sm_throughput", "the multiprocessors"),
}
# Well-tuned kernels keep a unit this busy, and seldom more.
SATURATED = 0.85
# Below this, no unit is the limit.
BUSY = 0.6
ABOUT_AS_BUSY = 0.85
# With less of the average multiprocessor's time in use, the launch does not fill the card.
FILLED = 0.8
# A shorter launch has too little work: starting and ending a kernel alone take about half of this.
SHORT_NS = 5000


def load(kernel: Counters) -> dict[str, float]:
    """How busy each unit is, for those that this GPU reports."""
    return {unit: value for unit, (name, _) in UNITS.items() if (value := getattr(kernel, name)) is not None}


def is_fully_known(kernel: Counters) -> bool:
    """Whether the load on both DRAM and the multiprocessors is known, so that they can be called idle."""
    return kernel.dram_throughput is not None and kernel.sm_throughput is not None


def can_name_a_limit(kernel: Counters) -> bool:
    """Whether L1 and L2 are known too. They can hold a kernel up while DRAM and the multiprocessors are idle."""
    return is_fully_known(kernel) and {"l1", "l2"} <= load(kernel).keys()


def busiest(kernel: Counters) -> tuple[str, float]:
    loads = load(kernel)
    most = max(loads.values(), default=0.0)
    return next(((unit, value) for unit, value in loads.items() if value >= ABOUT_AS_BUSY * most), ("", 0.0))


def pressure(kernel: Counters, *names: str) -> float:
    """The share of its time that the busiest of these units needs."""
    return min(max(load(kernel).get(unit, 0.0) for unit in names) / SATURATED, 1.0)


def headroom(kernel: Counters, kept: Mapping[str, float] | None = None) -> float:
    """The share of its time that can go before some unit is saturated, once each has only `kept` of its work."""
    after = (value * (kept or {}).get(unit, 1.0) for unit, value in load(kernel).items())
    return max(1 - max(after, default=0.0) / SATURATED, 0.0)


def is_small(kernel: Counters) -> bool:
    return bool(kernel.blocks and kernel.multiprocessors and kernel.blocks < FILLED * kernel.multiprocessors)


def is_uneven(kernel: Counters) -> bool:
    return kernel.sm_active is not None and kernel.sm_active < FILLED


def limit(kernel: Counters) -> tuple[str, str]:
    """Its kind, and a sentence that follows the kernel's name."""
    unit, value = busiest(kernel)
    if not unit:
        return "", ""
    name, peak = UNITS[unit][1], f"{units.percent(value)} of its peak"
    if max(load(kernel).values()) >= BUSY:
        return unit, f"is limited by {name}, at {peak}{_detail(kernel, unit)}."
    if cause := _too_little(kernel):
        return "too_little_work", f"has too little work for this GPU: {cause}."
    if not can_name_a_limit(kernel):
        return "", f"keeps {name} at {peak}. Its limit is unknown, since the counters of some units are missing."
    facts = [f"its busiest unit, {name}, is at {peak}"]
    if stall := lines.main_stall(kernel.lines):
        facts.append(f"its warps are {lines.stall_words(stall[0])} {units.percent(stall[1])} of the time")
    if kernel.achieved_occupancy is not None:
        facts.append(f"occupancy is {units.percent(kernel.achieved_occupancy)}")
    return "latency", f"is limited by latency: {'; '.join(facts)}."


def dram_bytes(kernel: Counters) -> float | None:
    read, written = kernel.dram_read_bytes, kernel.dram_write_bytes
    return None if read is None or written is None else read + written


def _detail(kernel: Counters, unit: str) -> str:
    moved = {"dram": dram_bytes(kernel), "l2": kernel.l2_bytes}.get(unit)
    if moved and kernel.duration_ns:
        return f" ({units.amount(moved, 'B')} at {units.amount(moved / kernel.duration_ns * 1e9, 'B/s')})"
    dram = kernel.dram_throughput
    return "" if dram is None or unit == "dram" else f", with DRAM at {units.percent(dram)}"


def _too_little(kernel: Counters) -> str:
    if is_small(kernel):
        return f"{units.count(int(kernel.blocks or 0), 'block')} for {kernel.multiprocessors:.0f} multiprocessors"
    if 0 < kernel.duration_ns < SHORT_NS * kernel.launches:
        return f"a launch is over in {units.ns(kernel.duration_ns / kernel.launches)}"
    if is_uneven(kernel):
        return f"the average multiprocessor is busy for {units.percent(kernel.sm_active)} of the launch"
    return ""
