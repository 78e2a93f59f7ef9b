"""A gap as one engineer would tell it to another, with the faster variant as the subject."""

from kernelrank.analysis import phrases
from kernelrank.analysis.kernels import differences, limits
from kernelrank.analysis.traces.findings import OF_THE_HOST
from kernelrank.config.model import CLOCKS, GPU_CLOCKS
from kernelrank.formats.profile import Finding
from kernelrank.formats.summary import Breakdown, Gap, GapRow, StudyResult
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name

COPIES, IDLE, OVERHEAD, OTHER = (
    "copies and memsets",
    "idle GPU and launch latency",
    "profiler overhead",
    "other kernels",
)
# Kernels that took longer when they were timed than in the trace, as they do at the power limit.
UNTRACED = "not seen in the trace"
AGAINST = " against "
# A smaller share of the gap is not worth a clause, and a larger one needs no second.
MENTIONED_SHARE, MOST = 0.05, 0.7
# Numbers of launches that are closer than this explain nothing.
NOTABLE_LAUNCHES = 1.2


def sentence(study: StudyResult, gap: Gap, counted: bool) -> str:
    """`counted` says that both variants have counters."""
    slow, fast = (study.variants[name].sizes[gap.size] for name in (gap.slower, gap.faster))
    where = f"At size {gap.size}, " if len(study.sizes) > 1 else ""
    if slow.rank == fast.rank:
        return f"{where}{gap.faster} and {gap.slower} cannot be told apart."
    told = [f"{where}{gap.faster} is {units.ratio(slow.median_ms / fast.median_ms)} faster than {gap.slower}."]
    if not (slow.breakdown and fast.breakdown):
        return " ".join(told + _across_devices(study, gap))
    if study.rank_by not in CLOCKS:
        spans = (units.ns(part.busy_ns + (part.idle_ns or 0)) for part in (fast.breakdown, slow.breakdown))
        told.append("Its trace lasts {}, against {}.".format(*spans))
    if gap.difference_ns <= 0:
        return " ".join(told)
    parts = slow.breakdown, fast.breakdown
    launches = round(fast.breakdown.launches), round(slow.breakdown.launches)
    real = [row for row in gap.rows if row.name not in (OVERHEAD, UNTRACED)]
    traced_ns = sum(row.difference_ns for row in real)
    if traced_ns <= 0:
        busy = (units.ns(part.busy_ns) for part in (fast.breakdown, slow.breakdown))
        return " ".join([*told, "The traces do not show why: in them its work takes {}, against {}.".format(*busy)])
    real = [row for row in real if abs(row.difference_ns) >= MENTIONED_SHARE * gap.difference_ns]
    in_kernels_ns = sum(row.difference_ns for row in real if row.name not in (COPIES, IDLE))
    inside = in_kernels_ns >= differences.EXPLAINS * gap.difference_ns
    if not (counted and launches == (1, 1) and in_kernels_ns >= MOST * gap.difference_ns):
        told += _parts(study, gap, real, parts)
        if traced_ns < MOST * gap.difference_ns:
            told.append(
                f"The traces show only {units.ns(traced_ns)} of the {units.ns(gap.difference_ns)} between them."
            )
        elif MOST * traced_ns > gap.difference_ns:
            told.append("These times are from the profiler, under which the two differ more.")
    if max(launches) >= NOTABLE_LAUNCHES * min(launches) and max(launches):
        told.append(f"It launches {units.count(launches[0], 'kernel')}, against {launches[1]:,}.")
    idles = any(row.name == IDLE and row.difference_ns > 0 for row in real)
    findings = [each for each in _own_findings(study, gap) if idles or each.kind not in OF_THE_HOST][:1]
    why = _counters(study, gap, in_kernels_ns, findings) if counted and inside else _named(gap, findings)
    return " ".join(told + why)


def _across_devices(study: StudyResult, gap: Gap) -> list[str]:
    """A GPU's clock leaves out the launch and the wait, which a CPU's time has no counterpart of."""
    on_cpu = [name for name in (gap.slower, gap.faster) if study.variants[name].on_cpu]
    if len(on_cpu) != 1:
        return []
    host_ms = {n: study.variants[n].sizes[gap.size].clocks_ms.get("end_to_end", 0) for n in (gap.slower, gap.faster)}
    if study.rank_by not in GPU_CLOCKS or not all(host_ms.values()):
        return [f"{on_cpu[0]} runs on the CPU."]
    first, second = sorted(host_ms, key=host_ms.__getitem__)
    return [
        f"That sets GPU time against host time, since {on_cpu[0]} runs on the CPU.",
        f"With both timed on the host, {first} is {units.ratio(host_ms[second] / host_ms[first])} faster.",
    ]


def _parts(study: StudyResult, gap: Gap, rows: list[GapRow], parts: tuple[Breakdown, Breakdown]) -> list[str]:
    """The largest gain, a second if it is needed to explain most of the gap, and the largest loss."""
    gains = [row for row in rows if row.difference_ns > 0]
    chosen = gains[: 1 if gains and gains[0].difference_ns >= MOST * gap.difference_ns else 2]
    told = [_gain(study, gap, row, parts) for row in chosen] or ["No single kernel accounts for that."]
    for row in [row for row in rows if row.difference_ns < 0 and row.name != IDLE][-1:]:
        told.append(f"It loses {units.ns(-row.difference_ns)} {_on(study, row, parts)}.")
    return told


def _on(study: StudyResult, row: GapRow, parts: tuple[Breakdown, Breakdown]) -> str:
    """What a row's time is spent on."""
    if row.name in (COPIES, OTHER, *study.categories):
        return f"on {row.name}"
    slow, fast = ({short_name(kernel) for kernel in part.kernels_ns} for part in parts)
    if len(slow | fast) == 1 or (AGAINST in row.name and not slow & fast):
        return "in its kernel" if all(round(part.launches) == 1 for part in parts) else "in kernels"
    return "in the kernels that differ" if AGAINST in row.name else f"in the kernel {phrases.kernel(row.name)}"


def _gain(study: StudyResult, gap: Gap, row: GapRow, parts: tuple[Breakdown, Breakdown]) -> str:
    ours, theirs = units.ns(row.faster_ns), units.ns(row.slower_ns)
    if row.name == IDLE:
        return f"It saves {units.ns(row.difference_ns)} in which the GPU is idle."
    if not row.faster_ns:
        return f"It saves the {theirs} that {gap.slower} spends {_on(study, row, parts)}."
    return f"It spends {ours} {_on(study, row, parts)}, against {theirs}{_chiefly(gap, row, *parts)}."


def _chiefly(gap: Gap, row: GapRow, slower: Breakdown, faster: Breakdown) -> str:
    """The one kernel, among several of the slower variant, that takes most of a row's time."""
    shared = set(map(short_name, faster.kernels_ns))
    own = {name: time_ns for name, time_ns in slower.kernels_ns.items() if short_name(name) not in shared}
    if AGAINST not in row.name or len(slower.kernels_ns) < 2 or not own:
        return ""
    heaviest = max(own, key=own.__getitem__)
    name = phrases.kernel(heaviest)
    if own[heaviest] < MOST * row.slower_ns or name.endswith("…"):
        return ""
    return f", which {gap.slower} spends mostly on {name}"


def _counters(study: StudyResult, gap: Gap, gap_ns: float, findings: list[Finding]) -> list[str]:
    if strong := [cause for cause in gap.causes[:2] if cause.explains_ns >= differences.EXPLAINS * gap_ns]:
        told = [f"It {'also ' * index}{differences.clause(cause, gap.slower)}." for index, cause in enumerate(strong)]
        return told + _named(gap, findings)
    profile = study.variants[gap.slower].profile
    if not (profile and all(map(limits.can_name_a_limit, profile.counters))):
        return [each.message for each in findings] or ["Too few counters are known to say why."]
    idle = [f"It {differences.clause(cause, gap.slower)}, but that unit is not the limit." for cause in gap.causes[:1]]
    return ["No counter accounts for that.", *idle, *_named(gap, findings)]


def _named(gap: Gap, findings: list[Finding]) -> list[str]:
    return [f"{gap.slower} {phrases.fault(each)}." for each in findings]


def _own_findings(study: StudyResult, gap: Gap) -> list[Finding]:
    """Those of the slower variant that the faster does not have."""
    slower, faster = study.variants[gap.slower], study.variants[gap.faster]
    if not (slower.profile and faster.profile and slower.profile_size == faster.profile_size == gap.size):
        return []
    shared = {finding.kind for finding in faster.profile.findings}
    own = [finding for finding in slower.profile.findings if finding.kind not in shared]
    if any(finding.kind == "bank_conflict" for finding in slower.profile.findings):  # it says the same, with a line
        own = [finding for finding in own if finding.kind != "bank_conflicts"]
    return own
