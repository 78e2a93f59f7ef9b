"""What counters and the compiler show to be wasted inside a kernel. The stakes are estimates."""

from kernelrank.formats.builds import Resources
from kernelrank.formats.captures import Counters
from kernelrank.formats.profile import Evidence, Finding, KernelRow, Profile
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name

# A kernel that keeps memory or its multiprocessors this busy has little left to gain from what is looked for here.
SATURATED = 0.8
# Neighbouring 4-byte accesses take 4 sectors a request, and a broadcast 1 of which it uses little.
COALESCED_SECTORS, POOR_SECTOR_USE = 4.5, 0.6
LOW_OCCUPANCY = 0.25
# Matrix kernels run at low occupancy on purpose, and are known by keeping their multiprocessors this busy all the same.
LATENCY_BOUND = 0.5
# Two-way conflicts double the passes through shared memory.
CONFLICTED_SHARE = 0.5
# One pass of shared memory a cycle on about 100 multiprocessors at about 2 GHz. Fewer or slower ones lose more.
WAVEFRONTS_PER_NS = 200.0


def base_name(kernel: str) -> str:
    """What nsys, Nsight Compute and the compiler agree on in a kernel's name."""
    return short_name(kernel).partition("<")[0]


def counter_findings(profile: Profile) -> list[Finding]:
    findings = []
    for counters in profile.counters:
        rows = [row for row in profile.kernels or [] if base_name(row.name) == base_name(counters.kernel)]
        namesakes = sum(
            other.duration_ns for other in profile.counters if base_name(other.kernel) == base_name(counters.kernel)
        )
        kernel_ns = sum(row.total_ns for row in rows) * counters.duration_ns / namesakes
        evidence = [Evidence("counters", counters.kernel), *(Evidence("kernels", row.name) for row in rows[:1])]
        for rule in (_uncoalesced, _low_occupancy, _bank_conflicts):
            if found := rule(counters):
                kind, message, share, advice = found
                text = f"{short_name(counters.kernel)} {message}"
                findings.append(Finding(kind, text, round(share * kernel_ns), advice, True, evidence))
    return findings


Found = tuple[str, str, float, str]  # kind, message, share of the kernel's time, advice


def _uncoalesced(counters: Counters) -> Found | None:
    loads, stores = counters.load_sectors_per_request or 0.0, counters.store_sectors_per_request or 0.0
    if not counters.sector_use or counters.sector_use > POOR_SECTOR_USE or max(loads, stores) <= COALESCED_SECTORS:
        return None
    # Sectors that several warps share are fetched once; the rest of the waste shows as traffic or as idle memory.
    return (
        "uncoalesced",
        f"uses {units.percent(counters.sector_use)} of the bytes in the sectors that it touches: loads take "
        f"{loads:.1f} sectors per request and stores {stores:.1f}.",
        (1 - counters.sector_use) * max(1 - (counters.dram_throughput or 0.0) / SATURATED, 1 - SATURATED),
        "Let neighbouring threads (threadIdx.x) touch neighbouring addresses, or transpose through shared memory.",
    )


def _low_occupancy(counters: Counters) -> Found | None:
    achieved, allowed = counters.achieved_occupancy, counters.theoretical_occupancy
    busiest = max(counters.sm_throughput or 0.0, counters.dram_throughput or 0.0)
    # Where the limit is high and the achieved figure low, the grid is too small, which is another finding.
    if not achieved or not allowed or allowed > LOW_OCCUPANCY or busiest > LATENCY_BOUND:
        return None
    return (
        "low_occupancy",
        f"keeps {units.percent(achieved)} of the warp slots filled, where its registers, shared memory and block size "
        f"allow {units.percent(allowed)}, and reaches {units.percent(busiest)} of the GPU's throughput.",
        1 - busiest / SATURATED,
        "Use less shared memory or fewer registers a block, or larger blocks, so that more warps hide the latency.",
    )


def _bank_conflicts(counters: Counters) -> Found | None:
    conflicts, passes = counters.bank_conflicts or 0.0, counters.shared_wavefronts or 0.0
    if not passes or conflicts < CONFLICTED_SHARE * passes or (counters.dram_throughput or 0.0) > SATURATED:
        return None
    return (
        "bank_conflicts",
        f"spends {units.percent(conflicts / passes)} of its passes through shared memory on bank conflicts.",
        min(conflicts / WAVEFRONTS_PER_NS / counters.duration_ns, conflicts / passes),
        "Pad each row of the shared array by one element, or swizzle its columns.",
    )


def spill_findings(kernels: list[KernelRow], resources: list[Resources], bytes_per_s: float | None) -> list[Finding]:
    """Each spilled byte is taken to be stored and loaded once by every thread, at the speed of memory."""
    findings = []
    for row in kernels if bytes_per_s else []:
        same = [item for item in resources if short_name(item.kernel) == short_name(row.name)]
        spilled = same[0].spill_bytes if same else 0
        if spilled and row.threads and bytes_per_s:
            cost_ns = 2 * spilled * row.threads * row.count / bytes_per_s * 1e9
            findings.append(
                Finding(
                    "register_spill",
                    f"{short_name(row.name)} spills {spilled:,} bytes a thread "
                    f"beyond its {same[0].registers} registers.",
                    round(row.total_ns * cost_ns / (cost_ns + row.total_ns)),
                    "Hold less in each thread, or loosen __launch_bounds__ or -maxrregcount.",
                    estimate=True,
                    evidence=[Evidence("kernels", row.name)],
                )
            )
    return findings
