"""One rule for each fault inside a kernel.

A fault's share of the time is the lesser of what it takes from its own unit, and what the other units leave to gain.
"""

import re
from dataclasses import dataclass

from kernelrank.analysis.kernels import limits, lines
from kernelrank.analysis.kernels.limits import headroom, pressure
from kernelrank.analysis.kernels.lines import executed, samples, share, stalled, total, worst
from kernelrank.formats.captures import Counters, Line
from kernelrank.support import units

# Neighbouring 4-byte accesses take 4 sectors a request, and a broadcast 1 of which it uses little.
COALESCED_SECTORS, POOR_SECTOR_USE = 4.5, 0.6
LOW_OCCUPANCY = 0.25
# Matrix kernels run at low occupancy on purpose, and are known by keeping some unit this busy all the same.
UNDERUSED = 0.5
# Below this share of the work of its kind, waste is what edges and odd sizes cost in any kernel.
NOTABLE = 0.25
# Two-way conflicts double the passes through shared memory.
CONFLICTED_SHARE = 0.5
# Tensor cores gain nothing below this many operations for each byte from DRAM.
DENSE_FLOPS_PER_BYTE = 20
ARITHMETIC = ("issue", "sm", "fma", "alu", "fp64", "special")
CACHES = ("l1", "l2")


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str  # follows the kernel's name
    share: float  # of the kernel's time
    advice: str
    line: Line | None = None


def _left(names: tuple[str, ...], waste: float) -> dict[str, float]:
    return dict.fromkeys(names, 1 - waste)


def uncoalesced(kernel: Counters) -> Fault | None:
    loads, stores = kernel.load_sectors_per_request or 0.0, kernel.store_sectors_per_request or 0.0
    if kernel.lines:
        waste = share(kernel, lines.stray_sectors, lambda line: line.sectors)
        waiting = share(kernel, lambda line: line.samples * lines.stray_sectors(line) / (line.sectors or 1), samples)
    elif kernel.sector_use and kernel.sector_use <= POOR_SECTOR_USE and max(loads, stores) > COALESCED_SECTORS:
        waste = waiting = 1 - kernel.sector_use
    else:
        return None
    if waste < NOTABLE:
        return None
    gain = min(max(waste * pressure(kernel, *CACHES), waiting), headroom(kernel, _left(CACHES, waste)))
    # Where DRAM is saturated, part of what it moves is the waste.
    return Fault(
        "uncoalesced",
        f"wastes {units.percent(waste)} of the 32-byte sectors that it touches: loads take "
        f"{loads:.1f} sectors per request and stores {stores:.1f}.",
        max(gain, waste * (1 - limits.SATURATED) * pressure(kernel, "dram")),
        "Let neighbouring threads (threadIdx.x) touch neighbouring addresses, or transpose through shared memory.",
        worst(kernel, lines.stray_sectors),
    )


def _conflicts(kernel: Counters, kind: str, waste: float, line: Line | None) -> Fault:
    busy = waste if kernel.shared_throughput is None else waste * pressure(kernel, "shared")
    return Fault(
        kind,
        f"spends {units.percent(waste)} of its passes through shared memory on bank conflicts.",
        min(busy, headroom(kernel, _left(("shared", "l1"), waste))),
        "Pad each row of the shared array by one element, or swizzle its columns.",
        line,
    )


def bank_conflict(kernel: Counters) -> Fault | None:
    waste = share(kernel, lines.conflicts, lambda line: line.wavefronts)
    return _conflicts(kernel, "bank_conflict", waste, worst(kernel, lines.conflicts)) if waste >= NOTABLE else None


def bank_conflicts(kernel: Counters) -> Fault | None:
    """For the whole kernel. Programs look for this kind, so it stays beside the one that has a line."""
    waste = (kernel.bank_conflicts or 0.0) / (kernel.shared_wavefronts or 1.0)
    if kernel.lines:
        waste = min(waste, share(kernel, lines.conflicts, lambda line: line.wavefronts))
    return _conflicts(kernel, "bank_conflicts", waste, None) if CONFLICTED_SHARE <= waste <= 1 else None


def local_memory(kernel: Counters) -> Fault | None:
    def local(line: Line) -> float:
        return line.local_sectors

    if not (waste := share(kernel, local, lambda line: line.sectors + line.local_sectors)):
        return None
    return Fault(
        "register_spill",
        f"spends {units.percent(waste)} of its memory traffic on local memory: spills, or an array that is indexed "
        "at run time.",
        min(waste * pressure(kernel, "dram", *CACHES), headroom(kernel, _left(("dram", *CACHES), waste))),
        "Hold less in each thread, unroll the loop over the array, or allow more registers in the launch bounds or "
        "with -maxrregcount.",
        worst(kernel, local),
    )


def divergence(kernel: Counters) -> Fault | None:
    if (waste := share(kernel, lines.idle_lanes, lambda line: line.instructions)) < NOTABLE:
        return None
    return Fault(
        "divergence",
        f"runs the average instruction with {(1 - waste) * lines.WARP:.0f} of a warp's {lines.WARP} threads.",
        min(waste * pressure(kernel, "issue"), headroom(kernel, _left(ARITHMETIC, waste))),
        "Give the threads of a warp the same branch, or choose the operands and not the code.",
        worst(kernel, lines.idle_lanes),
    )


def atomic_contention(kernel: Counters) -> Fault | None:
    replayed = share(kernel, lambda line: line.bank_conflicts - lines.conflicts(line), lambda line: line.wavefronts)
    in_l2, in_shared = pressure(kernel, "atomics"), replayed * pressure(kernel, "shared")
    if not total(kernel, executed("atomic")) or max(in_l2, in_shared) < UNDERUSED:
        return None
    unit = "atomics" if in_l2 >= in_shared else "shared"
    return Fault(
        "atomic_contention",
        f"queues its atomics on few addresses, which keeps {limits.UNITS[unit][1]} at "
        f"{units.percent(limits.load(kernel)[unit])} of its peak.",
        min(max(in_l2, in_shared), headroom(kernel, _left((unit, *CACHES), 1))),
        "Add up within each warp or block first, and issue one atomic for its total.",
        worst(kernel, lambda line: line.samples + 1 if line.mix.get("atomic") else 0),
    )


def double_precision(kernel: Counters, has_doubles: bool | None) -> Fault | None:
    """Where the data's types are unknown, the kernel's parameters tell."""
    if has_doubles is None:
        has_doubles = bool(re.search(r"\([^()]*(?i:double)[^()]*\)$", kernel.kernel))
    if has_doubles or not (waste := share(kernel, executed("double"), lambda line: line.instructions)):
        return None
    pipes = ("fp64", "special", "sm")
    return Fault(
        "double_precision",
        f"has {units.percent(waste)} of its instructions in float64, though none of its data is.",
        min(pressure(kernel, "fp64", "special"), waste / NOTABLE, headroom(kernel, _left(pipes, 1))),
        "Write 0.5f for 0.5, and call expf and sqrtf for exp and sqrt, unless the precision is needed.",
        worst(kernel, lambda line: (line.samples + 1) * executed("double")(line) / (line.instructions or 1)),
    )


def tensor_cores_unused(kernel: Counters) -> Fault | None:
    """Only for 16-bit data: for float32, tensor cores would change the result."""
    products, moved = executed("multiply_add", "half"), limits.dram_bytes(kernel)
    flops = 2 * lines.WARP * total(kernel, products) * kernel.launches
    arithmetic = share(kernel, products, lambda line: line.instructions)
    narrow = share(kernel, executed("half", "narrow_load"), products)
    reuses = total(kernel, executed("shared_load", "global_load")) > 0.02 * total(kernel, products)
    if kernel.tensor_pipe is None or total(kernel, executed("tensor")) or not moved or not reuses:
        return None
    if arithmetic < NOTABLE or narrow < 0.05 or flops / moved < DENSE_FLOPS_PER_BYTE:
        return None
    return Fault(
        "tensor_cores_unused",
        f"spends {units.percent(arithmetic)} of its instructions multiplying 16-bit data, with no tensor core.",
        headroom(kernel, _left((*ARITHMETIC, "shared", "l1"), 1)),
        "If this is a matrix product, use mma or wmma, or tl.dot in Triton.",
        worst(kernel, products),
    )


def _is_underused(kernel: Counters) -> bool:
    return limits.is_fully_known(kernel) and max(limits.load(kernel).values()) <= UNDERUSED


def low_occupancy(kernel: Counters) -> Fault | None:
    achieved, allowed = kernel.achieved_occupancy, kernel.theoretical_occupancy
    # Where the limit is high and the achieved figure low, the grid is too small, which is another finding.
    if not achieved or not allowed or allowed > LOW_OCCUPANCY or not _is_underused(kernel) or limits.is_small(kernel):
        return None
    return Fault(
        "low_occupancy",
        f"keeps {units.percent(achieved)} of the warp slots filled, where its registers, shared memory and block size "
        f"allow {units.percent(allowed)}, and its busiest unit is at {units.percent(limits.busiest(kernel)[1])}.",
        headroom(kernel),
        "Use less shared memory or fewer registers a block, or larger blocks, so that more warps hide the latency.",
    )


def latency_bound(kernel: Counters) -> Fault | None:
    waiting = share(kernel, stalled("long_scoreboard"), samples)
    explained = low_occupancy(kernel) or uncoalesced(kernel) or limits.limit(kernel)[0] != "latency"
    if waiting < UNDERUSED or not _is_underused(kernel) or explained:
        return None
    return Fault(
        "latency_bound",
        f"waits for global memory {units.percent(waiting)} of the time, with DRAM at only "
        f"{units.percent(kernel.dram_throughput)} of its peak: too few loads are in flight.",
        min(waiting, headroom(kernel)),
        "Load more in each thread before the first use (float4, or an unrolled loop), or launch more threads.",
        worst(kernel, stalled("long_scoreboard")),
    )


def barrier_wait(kernel: Counters) -> Fault | None:
    if (waiting := share(kernel, stalled("barrier"), samples)) < NOTABLE or not limits.is_fully_known(kernel):
        return None
    return Fault(
        "barrier_wait",
        f"has its warps waiting at a barrier {units.percent(waiting)} of the time.",
        min(waiting, headroom(kernel)),
        "Share the work before the barrier evenly among the warps, or use warp shuffles or smaller blocks.",
        worst(kernel, stalled("barrier")),
    )


def tail_wave(kernel: Counters) -> Fault | None:
    if not limits.is_uneven(kernel) or limits.is_small(kernel) or not kernel.waves or not kernel.sm_active:
        return None
    return Fault(
        "tail_wave",
        f"runs {kernel.blocks or 0:,.0f} blocks in {kernel.waves:.2f} waves, and the average multiprocessor is idle "
        f"for the last {units.percent(1 - kernel.sm_active)} of the launch.",
        min(1 - kernel.sm_active, headroom(kernel)),
        "Launch a whole number of waves, or many more and smaller blocks of equal work.",
    )


RULES = (
    *(uncoalesced, bank_conflict, bank_conflicts, local_memory, divergence, atomic_contention, tensor_cores_unused),
    *(low_occupancy, latency_bound, barrier_wait, tail_wave),
)


def find(kernel: Counters, has_doubles: bool | None) -> list[Fault]:
    return [fault for fault in (*(rule(kernel) for rule in RULES), double_precision(kernel, has_doubles)) if fault]
