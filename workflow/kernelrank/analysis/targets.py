"""Targets held against the measurements, and the verdict that follows."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kernelrank.analysis import applying, by_size, fitting, roofline, statistics
from kernelrank.analysis.standings import Standings
from kernelrank.analysis.statistics import Estimate
from kernelrank.config.bounds import PREDICTED_SAVING
from kernelrank.config.model import BEST, BEST_PEER, BY_SIZE, EVERY_SIZE, Bound, Target
from kernelrank.formats.summary import TargetResult, TargetStatus, VariantResult, Verdict

DEFAULT_TARGET = Target("speedup", Bound(">= 1.0", low=1.0))
UNITS = {"speedup": "x", "time": "ms", "memory": "B", "roofline": "share", PREDICTED_SAVING: "x"}
WORDS = {
    "roofline": "roofline share",
    "lines_of_code": "lines of code",
    PREDICTED_SAVING: "predicted over measured saving",
}
ROLES = {BEST: "the selected variant", BEST_PEER: "the best peer"}
WORST_FIRST = ("fail", "inconclusive", "not_measured", "pass")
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


def _pair_of(target: Target, standings: Standings, selected: str | None, size: str | None) -> list[str | None]:
    """The variant, and the one that it is measured against, if any."""
    study = standings.study
    peers = [name for name, each in study.variants.items() if each.peer]
    times = {name: time.value for name in peers if (time := standings.comparable_time(name, size, target.clock))}
    roles = {BEST: selected, BEST_PEER: min(times, key=times.__getitem__, default=None)}
    over = target.over or (study.baseline if target.metric == "speedup" else None)
    return [name if not name or name in study.variants else roles.get(name, name) for name in (target.variant, over)]


def evaluate(
    target: Target, standings: Standings, results: dict[str, VariantResult], selected: str | None
) -> TargetResult:
    """A target for every size is shown at the one where it does worst."""
    if target.size != EVERY_SIZE or EVERY_SIZE in standings.study.sizes:
        return _evaluate(target, standings, results, selected)

    def room(each: TargetResult) -> tuple[int, float]:
        low, high, actual = target.bound.low, target.bound.high, each.actual or 0.0
        above, below = math.inf if low is None else actual - low, math.inf if high is None else high - actual
        return WORST_FIRST.index(each.status), min(above, below)

    at_sizes = (replace(target, size=size) for size in standings.study.sizes)
    return min((_evaluate(each, standings, results, selected, "its worst size ({})") for each in at_sizes), key=room)


def _evaluate(
    target: Target, standings: Standings, results: dict[str, VariantResult], selected: str | None, place: str = "{}"
) -> TargetResult:
    study = standings.study
    size = None if target.metric in SIZELESS else target.size
    if size is None and target.metric not in ON_FINAL + SIZELESS:
        size = study.by_size(study.final_sizes)[-1]
    name, over = _pair_of(target, standings, selected, size)
    relative = bool(over or target.over)
    rate = target.bound.unit or next(iter(roofline.amounts(standings.work(size or ""))), "bytes")
    unit = (
        "x"
        if relative
        else roofline.RATE_UNITS[rate]
        if target.metric == "throughput"
        else UNITS.get(target.metric, "")
    )
    label = f"{WORDS.get(target.metric, target.metric)} of {name or ROLES[target.variant]}"
    if name and name == over:
        label += ", which is the baseline," if name == study.baseline else ""
        label += " over itself"
    elif relative:
        label += f" over {over or ROLES[target.over or BEST]}"
    label += f" at {place.format(size)}" if size and len(study.sizes) > 1 else ""
    label += f" ({target.clock.replace('_', ' ')})" if target.clock else ""

    def unmeasured(reason: str) -> TargetResult:
        return TargetResult(
            label, target.bound.text, None, "not_measured", None, unit, reason, name, over, target.metric
        )

    values: list[Estimate] = []
    winners = {}
    for each in (name, over) if relative else (name,):
        if each == BY_SIZE and BY_SIZE not in study.variants:
            if size is None:
                if not (time := target.metric in ON_FINAL and by_size.final(standings, target.clock)):
                    return unmeasured(f"{BY_SIZE} has no such figure")
                values.append(time)
                continue
            each = winners[BY_SIZE] = by_size.winners(standings).get(size)
        if each is None:
            if size in fitting.lost_sizes(study, standings.measured):
                return unmeasured(f"{size} does not fit in memory")
            lacks_peer = selected and None in (name, over) and BEST_PEER in (target.variant, target.over)
            return unmeasured(f"no {'peer' if lacks_peer else 'variant'} is ranked")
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
        variant=winners.get(name or "", name),
        over=winners.get(over or "", over),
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
    if metric == PREDICTED_SAVING:
        twin = applying.twin_of(standings.study, standings.study.variants[name])
        plain = standings.comparable_time(twin, size, target.clock) if twin else None
        saved = plain - time if plain and time else None
        return at.predicted_saving_ms / saved if at and at.predicted_saving_ms and saved and saved.value else None
    if time is None or metric in ON_FINAL:
        return time
    work = standings.work(size or "")
    if metric == "throughput" and rate in roofline.amounts(work):
        return roofline.amounts(work)[rate] * 1e3 / time
    floor = roofline.floor(work, standings.measured.timing.ceilings)
    return floor[0] / time if metric == "roofline" and floor and not (result.on_cpu or result.adapter) else None
