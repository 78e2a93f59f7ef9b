"""Targets held against the measurements, and the verdict that follows."""

import math
from collections.abc import Sequence

from kernelrank.analysis import by_size, fitting, roofline, statistics
from kernelrank.analysis.standings import Standings
from kernelrank.analysis.statistics import Estimate
from kernelrank.config.model import BEST, BY_SIZE, Bound, Target
from kernelrank.formats.summary import TargetResult, TargetStatus, VariantResult, Verdict

DEFAULT_TARGET = Target("speedup", Bound(">= 1.0", low=1.0))
UNITS = {"speedup": "x", "time": "ms", "memory": "B", "roofline": "share"}
WORDS = {"roofline": "roofline share", "lines_of_code": "lines of code"}
# ON_FINAL metrics are judged on the Final unless a size is named. SIZELESS ones have one value for all sizes.
ON_FINAL, SIZELESS = ("speedup", "time"), ("error", "lines_of_code")


def status_of(estimate: Estimate, bound: Bound, margin: float = 0.0) -> TargetStatus:
    """A ratio within `margin` of 1 is a tie, and may lie on either side of 1, however tight its interval is."""
    low, high = estimate.interval() or (estimate.value, estimate.value)
    if 1 / (1 + margin) < estimate.value < 1 + margin:
        low, high = min(low, math.nextafter(1, 0)), max(high, math.nextafter(1, 2))
    if bound.holds(low) and bound.holds(high):
        return "pass"
    straddles = any(limit is not None and low < limit < high for limit in (bound.low, bound.high))
    return "inconclusive" if straddles or bound.holds(low) or bound.holds(high) else "fail"


def verdict_of(statuses: Sequence[TargetStatus]) -> Verdict:
    if "pass" in statuses:
        return "success" if set(statuses) == {"pass"} else "partial"
    return "failed" if "fail" in statuses else "inconclusive"


def pair_of(target: Target, standings: Standings, selected: str | None) -> tuple[str | None, str | None]:
    """The variant, and the one that it is measured against, if any."""
    study = standings.study
    over = target.over or (study.baseline if target.metric == "speedup" else None)
    variant, other = (
        selected if name == BEST and BEST not in study.variants else name for name in (target.variant, over)
    )
    return variant, other


def evaluate(
    target: Target, standings: Standings, results: dict[str, VariantResult], selected: str | None
) -> TargetResult:
    study = standings.study
    name, over = pair_of(target, standings, selected)
    relative = bool(over or target.over)
    size = None if target.metric in SIZELESS else target.size
    if size is None and target.metric not in ON_FINAL + SIZELESS:
        size = study.by_size(study.final_sizes)[-1]
    rate = target.bound.unit or next(iter(roofline.amounts(standings.work(size or ""))), "bytes")
    unit = (
        "x"
        if relative
        else roofline.RATE_UNITS[rate]
        if target.metric == "throughput"
        else UNITS.get(target.metric, "")
    )
    label = f"{WORDS.get(target.metric, target.metric)} of {name or 'the selected variant'}"
    if name and name == over:
        label += ", which is the baseline," if name == study.baseline else ""
        label += " over itself"
    elif relative:
        label += f" over {over or 'the selected variant'}"
    label += f" at {size}" if size and len(study.sizes) > 1 else ""
    label += f" ({target.clock.replace('_', ' ')})" if target.clock else ""

    def unmeasured(reason: str) -> TargetResult:
        return TargetResult(
            label, target.bound.text, None, "not_measured", None, unit, reason, name, over, target.metric
        )

    values: list[Estimate] = []
    for each in (name, over) if relative else (name,):
        if each == BY_SIZE and BY_SIZE not in study.variants:
            if size is None:
                if not (time := target.metric in ON_FINAL and by_size.final(standings, target.clock)):
                    return unmeasured(f"{BY_SIZE} has no such figure")
                values.append(time)
                continue
            each = by_size.winners(standings).get(size)
        if each is None:
            return unmeasured("no variant is ranked")
        if results[each].status != "ok" and (each == name or not results[each].sizes):  # a fragile rival has a time
            return unmeasured(f"{each}: {results[each].status.replace('_', ' ')}")
        if standings.objection(each):
            return unmeasured(f"{each} is not ranked")
        if size in fitting.unfit(standings.measured, each):
            return unmeasured(f"{size} does not fit in memory")
        value = _quantity(target, each, results[each], standings, size, rate)
        if value is None or (values and not value.value):
            return unmeasured(f"{each} has no such figure")
        values.append(value)
    actual = (
        values[0] if not relative else values[1] / values[0] if target.metric == "speedup" else values[0] / values[1]
    )
    is_ratio_of_times = relative and name != over and target.metric in ON_FINAL
    status = status_of(actual, target.bound, standings.margin(size) if is_ratio_of_times else 0.0)
    broken = any((result.status != "ok" or result.message) and not result.peer for result in results.values())
    if status == "pass" and name == over and broken:  # a baseline that stands in for failed variants has beaten nothing
        return unmeasured("only the baseline is ranked")
    value_or_none = actual.value if math.isfinite(actual.value) else None
    sizes = [size] if size else list(study.final_sizes) if target.metric in ON_FINAL else []
    return TargetResult(
        *(label, target.bound.text, value_or_none, status, actual.interval(), unit),
        variant=name,
        over=over,
        kind=target.metric,
        sizes=sizes,
        clock=target.clock,
    )


def _quantity(
    target: Target, name: str, result: VariantResult, standings: Standings, size: str | None, rate: str
) -> Estimate | None:
    metric, at = target.metric, result.sizes.get(size or "")
    samples = standings.samples(name, size) if size else None
    if samples and (runs := [series[-1:] for series in samples.metrics.get(metric, []) if series]):
        return statistics.median(runs, size or "")
    exact = {"memory": at and at.memory_bytes, "error": result.error, "lines_of_code": result.about.lines_of_code}
    if metric in exact:
        amount = exact[metric]
        return Estimate(amount) if isinstance(amount, int | float) else None
    time = standings.comparable_time(name, size, target.clock)
    if time is None or metric in ON_FINAL:
        return time
    work = standings.work(size or "")
    if metric == "throughput" and rate in roofline.amounts(work):
        return roofline.amounts(work)[rate] * 1e3 / time
    floor = roofline.floor(work, standings.measured.timing.ceilings)
    return floor[0] / time if metric == "roofline" and floor and not (result.on_cpu or result.adapter) else None
