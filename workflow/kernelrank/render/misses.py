"""Each target that was missed: by how much, at which sizes, and what stands in the way."""

from kernelrank.analysis import gap, phrases
from kernelrank.config.bounds import parse_bound
from kernelrank.config.expressions import ExpressionError
from kernelrank.formats.summary import Gap, StudyResult, TargetResult
from kernelrank.render import source_tables, study_tables
from kernelrank.support import units

# Targets that a variant meets by taking less time.
OF_TIME = ("speedup", "time", "throughput", "roofline")


def sentences(study: StudyResult) -> list[str]:
    return [" ".join(_explained(study, target)) for target in study.targets if target.status == "fail"]


def losses(study: StudyResult) -> list[Gap]:
    """The gaps to the rivals that a variant should have beaten, and lost to."""
    found = (_loss(study, target) for target in study.targets if target.status == "fail")
    return list({(each.slower, each.faster): each for each in found if each}.values())


def _explained(study: StudyResult, target: TargetResult) -> list[str]:
    told = [f"The {target.metric} is {study_tables.actual(target).text}, and the target is {target.target}."]
    kept = _time_to_keep(target)
    if kept is None or target.variant not in study.variants or target.variant == target.over or not target.sizes:
        return told
    need = f"take {units.percent(1 - kept)} less time" if kept >= 0.5 else f"be {units.ratio(1 / kept)} as fast"
    told.append(f"{target.variant} would have to {need}.")
    speedups = _speedups(study, target)
    short = [size for size, speedup in speedups.items() if speedup < (target.actual or 0) / kept]
    if 0 < len(short) < len(speedups):
        figures = [f"{size} ({units.ratio(speedups[size])})" for size in short]
        told.append(f"It falls short only at size{'s' * (len(short) > 1)} {phrases.listed(figures, 4)}.")
    if loss := _loss(study, target):
        return [*told, loss.sentence]
    return told + _obstacle(study, target.variant, short or target.sizes)


def _time_to_keep(target: TargetResult) -> float | None:
    """The share of its time with which the variant would pass. None if it would not pass by being faster."""
    if target.kind not in OF_TIME or not target.actual:
        return None
    try:
        bound = parse_bound(target.target, target.kind, relative=target.unit == "x")
    except ExpressionError:  # a summary may hold any text
        return None
    has, needs = (bound.high, target.actual) if target.kind == "time" else (target.actual, bound.low)
    kept = has / needs if has and needs else 0
    return kept if 0 < kept < 1 else None


def _speedups(study: StudyResult, target: TargetResult) -> dict[str, float]:
    """At each size that the target covers, on its clock."""

    def times_ms(name: str | None) -> dict[str, float]:
        sizes = study.variants[name].sizes if name in study.variants else {}
        return {size: at.clocks_ms.get(target.clock, 0) if target.clock else at.median_ms for size, at in sizes.items()}

    own, other = times_ms(target.variant), times_ms(target.over if target.kind == "speedup" else None)
    return {
        size: other[size] / own[size]
        for size in study.sizes
        if size in target.sizes and own.get(size) and other.get(size)
    }


def _loss(study: StudyResult, target: TargetResult) -> Gap | None:
    """At the largest size where it is behind. Gaps are on the study's own clock."""
    behind = [size for size, speedup in _speedups(study, target).items() if speedup < 1]
    if not (behind and target.variant and target.over) or target.clock not in (None, study.rank_by):
        return None
    return gap.between(study, target.variant, target.over, behind[-1]) if (target.actual or 0) < 1 else None


def _obstacle(study: StudyResult, name: str, sizes: list[str]) -> list[str]:
    """What is known of the variant's own time, at the largest of the sizes that hold it back."""
    variant = study.variants[name]
    size = next((each for each in reversed(study.sizes) if each in sizes and each in variant.sizes), None)
    if size is None:
        return []
    at, facts = variant.sizes[size], []
    if at.roofline:
        roof = "memory bandwidth" if at.bound == "memory" else "peak arithmetic rate"
        facts.append(f"runs at {units.percent(at.roofline)} of the GPU's measured {roof}")
    if at.breakdown and len(at.breakdown.kernels_ns) > 1 and at.breakdown.busy_ns:
        heaviest, time_ns = max(at.breakdown.kernels_ns.items(), key=lambda item: item[1])
        share = units.percent(time_ns / at.breakdown.busy_ns)
        facts.append(f"spends {share} of its GPU time in the kernel {phrases.kernel(heaviest)}")
    profile = variant.profile if variant.profile_size == size else None
    facts += [phrases.fault(finding) for finding in (source_tables.worded(profile)[:1] if profile else [])]
    subject = f"At size {size} it" if len(study.sizes) > 1 else "It"
    return [f"{subject} {phrases.listed(facts)}."] if facts else []
