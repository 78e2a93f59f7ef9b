"""A gap as one engineer would tell it to another, with the faster variant as the subject."""

from kernelrank.analysis.kernels import differences, limits, lines
from kernelrank.config.model import CLOCKS
from kernelrank.formats.profile import Finding
from kernelrank.formats.summary import Gap, GapRow, StudyResult
from kernelrank.support import units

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


def sentence(study: StudyResult, gap: Gap, counted: bool) -> str:
    """`counted` says that both variants have counters."""
    slow, fast = (study.variants[name].sizes[gap.size] for name in (gap.slower, gap.faster))
    where = f"At {gap.size}, " if len(study.sizes) > 1 else ""
    if slow.rank == fast.rank:
        return f"{where}{gap.faster} and {gap.slower} cannot be told apart."
    told = [f"{where}{gap.faster} is {units.ratio(slow.median_ms / fast.median_ms)} faster than {gap.slower}."]
    if not (slow.breakdown and fast.breakdown):
        on_cpu = [name for name in (gap.slower, gap.faster) if study.variants[name].on_cpu]
        return " ".join(told + [f"{name} runs on the CPU." for name in on_cpu if len(on_cpu) == 1])
    if study.rank_by not in CLOCKS:
        spans = (units.ns(part.busy_ns + (part.idle_ns or 0)) for part in (fast.breakdown, slow.breakdown))
        told.append("Its trace lasts {}, against {}.".format(*spans))
    if gap.difference_ns <= 0:
        return " ".join(told)
    launches = round(fast.breakdown.launches), round(slow.breakdown.launches)
    real = [row for row in gap.rows if row.name not in (OVERHEAD, UNTRACED)]
    if sum(row.difference_ns for row in real) <= 0:
        busy = (units.ns(part.busy_ns) for part in (fast.breakdown, slow.breakdown))
        return " ".join([*told, "The traces do not show why: in them its work takes {}, against {}.".format(*busy)])
    real = [row for row in real if abs(row.difference_ns) >= MENTIONED_SHARE * gap.difference_ns]
    in_kernels_ns = sum(row.difference_ns for row in real if row.name not in (COPIES, IDLE))
    inside = in_kernels_ns >= differences.EXPLAINS * gap.difference_ns
    if not (counted and launches == (1, 1) and in_kernels_ns >= MOST * gap.difference_ns):
        told += _parts(gap, real)
    if launches[0] != launches[1]:
        told.append(f"It launches {units.count(launches[0], 'kernel')}, against {launches[1]:,}.")
    findings = _own_findings(study, gap)[:1]
    why = _counters(study, gap, in_kernels_ns, findings) if counted and inside else _named(gap, findings)
    return " ".join(told + why)


def _parts(gap: Gap, rows: list[GapRow]) -> list[str]:
    """The largest gain, a second if it is needed to explain most of the gap, and the largest loss."""
    gains = [row for row in rows if row.difference_ns > 0]
    chosen = gains[: 1 if gains and gains[0].difference_ns >= MOST * gap.difference_ns else 2]
    told = [_gain(row, gap.slower) for row in chosen] or ["No single kernel accounts for that."]
    for row in [row for row in rows if row.difference_ns < 0 and row.name != IDLE][-1:]:
        told.append(f"It gives back {units.ns(-row.difference_ns)} on {row.name.rpartition(AGAINST)[2]}.")
    return told


def _gain(row: GapRow, rival: str) -> str:
    ours, theirs = units.ns(row.faster_ns), units.ns(row.slower_ns)
    if row.name == IDLE:
        return f"It leaves the GPU idle for {ours}, against {theirs}."
    if not row.faster_ns:
        return f"It does without {row.name}, on which {rival} spends {theirs}."
    replaced, _, own = row.name.partition(AGAINST)
    if own:
        return f"It spends {ours} on {own}, where {rival} spends {theirs} on {replaced}."
    return f"It spends {ours} on {row.name}, against {theirs}."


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
    return [
        f"{gap.slower} has the finding {each.kind}{f' at {lines.place(each.file, each.line)}' if each.file else ''}."
        for each in findings
    ]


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
