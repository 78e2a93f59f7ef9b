"""Where the difference between two variants went, in rows that add up, and in a sentence."""

import re
from collections import defaultdict

from kernelrank.analysis.kernel_findings import base_name
from kernelrank.config.model import CLOCKS
from kernelrank.formats.summary import Breakdown, Gap, GapRow, StudyResult, VariantResult
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name

COPIES, IDLE, OVERHEAD, OTHER = (
    "copies and memsets",
    "idle GPU and launch latency",
    "profiler overhead",
    "other kernels",
)
AGAINST = " against "
MAX_KERNEL_ROWS = 10
# A smaller share of the gap is not worth a clause.
MENTIONED_SHARE = 0.02
# Counters repeat to a percent or two.
NOTABLE_RATIO = 1.1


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
    where = f" at {size}" if len(study.sizes) > 1 else ""
    tied = slow.rank == fast.rank
    lead = f"{slower} is {units.ratio(slow.median_ms / fast.median_ms)} slower than {faster}{where}"
    lead = f"{slower} and {faster} cannot be told apart{where}" if tied else lead
    totals = [slow.median_ms * 1e6, fast.median_ms * 1e6]
    if not (slow.breakdown and fast.breakdown):
        on_cpu = [name for name in (slower, faster) if study.variants[name].on_cpu]
        remark = " One runs on the CPU and the other on the GPU." if len(on_cpu) == 1 else ""
        return Gap(slower, faster, size, totals[0] - totals[1], [_row("whole run", *totals)], f"{lead}.{remark}")
    parts = slow.breakdown, fast.breakdown
    if study.rank_by not in CLOCKS:  # a printed metric covers some unknown part of the trace
        totals = [part.busy_ns + (part.idle_ns or 0) for part in parts]
        lead += f". Their traces last {units.ns(totals[0])} and {units.ns(totals[1])}"
    rows = _kernel_rows(*parts, study.categories)
    rests = [total - part.busy_ns for total, part in zip(totals, parts, strict=True)]
    rows += [_row(COPIES, *(part.copy_ns for part in parts)), _row(IDLE, *(max(rest, 0) for rest in rests))]
    rows += [_row(OVERHEAD, *(min(rest, 0) for rest in rests))]
    rows = sorted(
        (row for row in rows if max(abs(row.slower_ns), abs(row.faster_ns)) > 1e-3), key=lambda row: -row.difference_ns
    )
    difference_ns = totals[0] - totals[1]
    sentence = f"{lead}."
    if not tied and difference_ns > 0:
        clauses = _clauses(rows, difference_ns, parts[0].launches - parts[1].launches)
        causes = _causes(study.variants[slower], study.variants[faster], size)
        # Where a kernel has its variant's name, the name would otherwise be said twice over.
        clauses = [re.sub(rf"^{re.escape(slower)}(?= takes)", "its kernel", clause) for clause in clauses]
        sentence = " ".join([f"{lead}: {'; '.join(clauses)}.", *causes])
    return Gap(slower, faster, size, difference_ns, rows, sentence)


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
    return heaviest + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def _clauses(rows: list[GapRow], gap_ns: float, more_launches: float) -> list[str]:
    """The largest loss, a second if it is needed to explain most of the gap, the largest gain, and the launches."""
    real = [row for row in rows if row.name != OVERHEAD and abs(row.difference_ns) >= MENTIONED_SHARE * gap_ns]
    losses = [row for row in real if row.difference_ns > 0]
    told = losses[: 1 if losses and losses[0].difference_ns >= 0.7 * gap_ns else 2]
    told += [row for row in real if row.difference_ns < 0 and row.name != IDLE][-1:]
    clauses = []
    for row in told:
        share = f"{units.percent(row.difference_ns / gap_ns)} of the gap"
        if row.name == IDLE:
            clause = f"the GPU idles {units.ns(row.difference_ns)} longer ({share})"
        elif row.difference_ns < 0:
            clause = f"it saves {units.ns(-row.difference_ns)} on {row.name.partition(AGAINST)[0]}"
        elif row.faster_ns:
            own, _, other = row.name.partition(AGAINST)
            verb = "take" if own in (COPIES, OTHER) or own.endswith(" more") else "takes"
            clause = f"{own} {verb} {units.ratio(row.slower_ns / row.faster_ns)} as long" + (other and f" as {other}")
            clause += f" ({units.ns(row.difference_ns, signed=True)}, {share})"
        else:
            clause = f"it spends {units.ns(row.difference_ns)} on {row.name} ({share})"
        clauses.append(clause)
    if launches := round(more_launches):
        word = "more" if launches > 0 else "fewer"
        clause = f"it launches {units.count(abs(launches), f'{word} kernel')}"
        idle = next((row for row in real if row.name == IDLE and row not in told), None)
        if idle and idle.difference_ns * launches > 0:
            clause += f", with {units.ns(abs(idle.difference_ns))} {'more' if launches > 0 else 'less'} idle GPU"
        clauses.append(clause)
    return clauses or ["no single kernel accounts for it"]


def _causes(slower: VariantResult, faster: VariantResult, size: str) -> list[str]:
    """What findings and counters add, where they are of this size."""
    if not (slower.profile and faster.profile and slower.profile_size == faster.profile_size == size):
        return []
    shared = {finding.kind for finding in faster.profile.findings}
    if own := next((finding for finding in slower.profile.findings if finding.kind not in shared), None):
        counted = any(item.table == "counters" for item in own.evidence)
        return [own.message if counted else f"See its finding {own.kind}."]
    slow, fast = (sum(c.dram_read_bytes or 0 for c in profile.counters) for profile in (slower.profile, faster.profile))
    if fast and slow >= NOTABLE_RATIO * fast:
        return [f"It reads {units.amount(slow, 'B')} from memory, against {units.amount(fast, 'B')}."]
    return []
