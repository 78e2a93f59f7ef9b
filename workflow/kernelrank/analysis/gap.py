"""Where the difference between two variants went, in rows that add up."""

import dataclasses
import math
import re
from collections import defaultdict

from kernelrank.analysis import gap_words
from kernelrank.analysis.gap_words import AGAINST, COPIES, IDLE, OTHER, OVERHEAD, UNTRACED
from kernelrank.analysis.kernels import differences
from kernelrank.config.model import CLOCKS, GPU_CLOCKS
from kernelrank.formats.summary import Breakdown, Cause, Gap, GapRow, StudyResult, VariantResult
from kernelrank.support.cpp_names import base_name, short_name

MAX_KERNEL_ROWS = 10
# Nsight Compute samples a long run from its start, and then its totals are of a part only.
COUNTED_SHARE = 0.9
# The most that the two events around a timed run add to it.
EVENTS_NS = 10_000


def between(study: StudyResult, first: str, second: str, size: str | None = None) -> Gap | None:
    """At `size`, or else at the largest that both have. None if they share no size, or ran on different machines."""
    shared = [
        each
        for each, at in study.variants[first].sizes.items()
        if at.rank and (other := study.variants[second].sizes.get(each)) and other.rank and size in (None, each)
    ]
    if not shared:
        return None
    profiled = [each for each in shared if all(study.variants[name].sizes[each].breakdown for name in (first, second))]
    size = (profiled or shared)[-1]
    slower, faster = sorted((first, second), key=lambda name: -study.variants[name].sizes[size].median_ms)
    slow, fast = (study.variants[name].sizes[size] for name in (slower, faster))
    totals, rows, causes = [slow.median_ms * 1e6, fast.median_ms * 1e6], [], None
    if slow.breakdown and fast.breakdown:
        parts = slow.breakdown, fast.breakdown
        if study.rank_by not in CLOCKS:  # a printed metric covers some unknown part of the trace
            totals = [part.busy_ns + (part.idle_ns or 0) for part in parts]
        rows = _rows(parts, totals, study)
        causes = _causes(study.variants[slower], study.variants[faster], size, totals[0] - totals[1])
    found = Gap(slower, faster, size, totals[0] - totals[1], rows or [_row("whole run", *totals)], "", causes or [])
    return dataclasses.replace(found, sentence=gap_words.sentence(study, found, counted=causes is not None))


def _rows(parts: tuple[Breakdown, Breakdown], totals: list[float], study: StudyResult) -> list[GapRow]:
    rows = _kernel_rows(*parts, study.categories)
    rests = [total - part.busy_ns for total, part in zip(totals, parts, strict=True)]
    idle = [min(max(rest, 0), _most_idle_ns(part, study.rank_by)) for rest, part in zip(rests, parts, strict=True)]
    rows += [_row(COPIES, *(part.copy_ns for part in parts)), _row(IDLE, *idle)]
    rows += [_row(UNTRACED, *(max(rest, 0) - idle_ns for rest, idle_ns in zip(rests, idle, strict=True)))]
    rows += [_row(OVERHEAD, *(min(rest, 0) for rest in rests))]
    return sorted(
        (row for row in rows if max(abs(row.slower_ns), abs(row.faster_ns)) > 1e-3), key=lambda row: -row.difference_ns
    )


def _most_idle_ns(part: Breakdown, clock: str) -> float:
    """On the GPU's clocks a run is queued ahead, so it has no longer pauses than its trace has."""
    return part.idle_ns + EVENTS_NS if clock in GPU_CLOCKS and part.idle_ns is not None else math.inf


def _causes(slower: VariantResult, faster: VariantResult, size: str, gap_ns: float) -> list[Cause] | None:
    """None unless both have counters for a whole run at this size."""
    counted = []
    for variant in (slower, faster):
        part, counters = variant.sizes[size].breakdown, variant.profile.counters if variant.profile else []
        launches = sum(kernel.launches for kernel in counters)
        if not (part and counters and variant.profile_size == size and launches >= COUNTED_SHARE * part.launches):
            return None
        counted.append(counters)
    return differences.causes(counted[0], counted[1], gap_ns) if gap_ns > 0 else []


def _row(name: str, slower_ns: float, faster_ns: float) -> GapRow:
    return GapRow(name, slower_ns, faster_ns, slower_ns - faster_ns)


def _grouped(part: Breakdown, categories: dict[str, str]) -> dict[str, float]:
    groups: dict[str, float] = defaultdict(float)
    for kernel, time_ns in part.kernels_ns.items():
        category = next((name for name, pattern in categories.items() if re.search(pattern, kernel)), OTHER)
        groups[category if categories else short_name(kernel)] += time_ns
    return groups


def _kernel_rows(slower: Breakdown, faster: Breakdown, categories: dict[str, str]) -> list[GapRow]:
    slow, fast = _grouped(slower, categories), _grouped(faster, categories)
    rows = []
    only_slow, only_fast = ([name for name in own if name not in other] for own, other in ((slow, fast), (fast, slow)))
    if only_slow and only_fast and not categories:
        # Kernels that replace each other would otherwise make two huge rows that nearly cancel.
        label = f"{_listed(only_slow, slow)}{AGAINST}{_listed(only_fast, fast)}"
        rows.append(_row(label, sum(map(slow.pop, only_slow)), sum(map(fast.pop, only_fast))))
    rows += [_row(name, slow.get(name, 0.0), fast.get(name, 0.0)) for name in {**slow, **fast}]
    rows.sort(key=lambda row: -abs(row.difference_ns))
    if categories or len(rows) <= MAX_KERNEL_ROWS + 1:
        return rows
    rest = rows[MAX_KERNEL_ROWS:]
    return [*rows[:MAX_KERNEL_ROWS], _row(OTHER, sum(r.slower_ns for r in rest), sum(r.faster_ns for r in rest))]


def _listed(names: list[str], times: dict[str, float]) -> str:
    heaviest = max(names, key=times.__getitem__)
    heaviest = heaviest if len(heaviest) < 40 else base_name(heaviest)
    return f"{len(names)} kernels (chiefly {heaviest})" if len(names) > 1 else heaviest
