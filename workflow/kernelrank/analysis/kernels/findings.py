"""A profile, with what its counters and the compiler show inside each kernel. The stakes are estimates."""

import dataclasses
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kernelrank.analysis import phrases
from kernelrank.analysis.kernels import faults, limits
from kernelrank.analysis.traces.findings import MIN_SHARE, by_stake, fitted
from kernelrank.formats.builds import Resources
from kernelrank.formats.captures import Counters
from kernelrank.formats.profile import Evidence, Finding, KernelRow, MemoryRow, Profile
from kernelrank.support.cpp_names import base_name, short_name


@dataclass(frozen=True)
class Setting:
    """What a study knows beyond the profile."""

    resources: Sequence[Resources] = ()
    bytes_per_s: float | None = None
    roofline: float | None = None  # the share of it that the variant reaches
    has_doubles: bool | None = None  # among its inputs and outputs
    run_ns: float | None = None  # the whole time of a run, as it was measured
    timed: bool = True  # or else that time is the trace's own busy time


def explained(profile: Profile, setting: Setting) -> Profile:
    found = [finding for kernel in profile.counters for finding in _counted(profile, kernel, setting.has_doubles)]
    with_lines = {base_name(kernel.kernel) for kernel in profile.counters if kernel.lines}
    found += filter(
        None, (_spill(row, setting) for row in profile.kernels or [] if base_name(row.name) not in with_lines)
    )
    busy_ns = (profile.busy_ns or 0) * profile.iterations
    # Above the roofline, work() overstates the work, and the roofline bounds nothing.
    most_ns = (1 - setting.roofline) * busy_ns if setting.roofline and setting.roofline <= 1 else math.inf
    capped = [dataclasses.replace(each, at_stake_ns=round(min(each.at_stake_ns or 0, most_ns))) for each in found]
    # A recording may hold what an earlier release made of the same counters.
    traced = [
        _over(each, profile.iterations)
        for each in profile.findings
        if all(item.table != "counters" for item in each.evidence)
    ]
    elapsed_ns = profile.split.elapsed_ns if profile.split else busy_ns
    whole_ns = setting.run_ns * profile.iterations if setting.run_ns else elapsed_ns
    usual_ns = _usual_busy_ns(profile, busy_ns)
    kept = traced + by_stake(capped, MIN_SHARE * min(elapsed_ns, max(whole_ns, usual_ns)))
    # A GPU clock leaves out most launch gaps, and the profiler adds its own: only what the work leaves can be idle.
    room_ns = whole_ns - usual_ns if setting.run_ns and setting.timed else whole_ns
    return dataclasses.replace(
        profile,
        findings=fitted(kept, whole_ns, usual_ns, max(room_ns, 0)),
        counters=[_with_limit(kernel) for kernel in profile.counters],
    )


def _over(finding: Finding, runs: int) -> Finding:
    """A total in its sentence must not be taken for the time of one run."""
    if runs == 1 or not re.search(r"\d [nµm]?s\b", finding.message):
        return finding
    return dataclasses.replace(finding, message=f"{finding.message} Counts and totals are for {runs} runs.")


def _usual_busy_ns(profile: Profile, busy_ns: float) -> float:
    """Without the time for which a few launches were held up."""
    rows: list[KernelRow | MemoryRow] = [*(profile.kernels or []), *(profile.memory or [])]
    typical_ns = sum(row.count * row.median_ns if row.median_ns else row.total_ns or 0 for row in rows)
    return min(busy_ns, typical_ns + ((profile.graphs and profile.graphs.total_ns) or 0))


def _own_ns(row: KernelRow, counted_ns: float = math.inf) -> float:
    """A kernel's time, less what it shares. A few launches cannot raise it above both its median and its counters."""
    return min(row.exclusive_ns or row.total_ns, row.count * max(row.median_ns or math.inf, counted_ns))


def _with_limit(kernel: Counters) -> Counters:
    kind, words = limits.limit(kernel)
    return dataclasses.replace(kernel, limit=kind, verdict=words and f"{phrases.kernel(kernel.kernel)} {words}")


def _counted(profile: Profile, kernel: Counters, has_doubles: bool | None) -> list[Finding]:
    name = base_name(kernel.kernel)
    rows = [row for row in profile.kernels or [] if base_name(row.name) == name]
    namesakes = [other for other in profile.counters if base_name(other.kernel) == name]
    launch_ns = max(other.duration_ns / other.launches for other in namesakes)
    namesakes_ns = sum(other.duration_ns for other in namesakes)
    kernel_ns = sum(_own_ns(row, launch_ns) for row in rows) * kernel.duration_ns / (namesakes_ns or 1)
    evidence = [Evidence("counters", kernel.kernel), *(Evidence("kernels", row.name) for row in rows[:1])]
    return [
        Finding(
            fault.kind,
            f"{phrases.kernel(kernel.kernel)} {fault.message}",
            round(min(fault.share, 1) * kernel_ns),
            fault.advice,
            estimate=True,
            evidence=evidence,
            file=fault.line.file if fault.line else None,
            line=fault.line.line if fault.line else None,
        )
        for fault in faults.find(kernel, has_doubles)
    ]


def _spill(row: KernelRow, setting: Setting) -> Finding | None:
    """Each spilled byte is taken to be stored and loaded once by every thread, at the speed of memory."""
    own = next((item for item in setting.resources if short_name(item.kernel) == short_name(row.name)), None)
    if not (own and own.spill_bytes and row.threads and setting.bytes_per_s):
        return None
    cost_ns = 2 * own.spill_bytes * row.threads * row.count / setting.bytes_per_s * 1e9
    return Finding(
        "register_spill",
        f"{phrases.kernel(row.name)} spills {own.spill_bytes:,} bytes a thread beyond its {own.registers} registers.",
        round(_own_ns(row) * cost_ns / (cost_ns + row.total_ns)),
        "Hold less in each thread, or allow more registers in the launch bounds or with -maxrregcount.",
        estimate=True,
        evidence=[Evidence("kernels", row.name)],
    )
