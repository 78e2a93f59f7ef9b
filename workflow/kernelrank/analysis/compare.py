"""The regression gate: two summaries, variant by variant."""

import dataclasses
import math
from dataclasses import dataclass, field

from kernelrank.config.model import GPU_CLOCKS
from kernelrank.formats.measurements import BROKEN_PROBLEM
from kernelrank.formats.summary import Interval, SizeResult, StudyResult, Summary, VariantResult
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name
from kernelrank.support.errors import KernelrankError

FINAL = "Final"
# Statuses that say something about the machine, and nothing about the variant.
UNKNOWN = ("not_measured", "unavailable")


@dataclass(frozen=True)
class Change:
    study: str
    variant: str
    kind: str  # regression, broken, improvement, mended, inconclusive, unchanged, added, removed or not_compared
    message: str = ""
    slowdown: float | None = None  # the worst ratio of new time to old


@dataclass
class Comparison:
    changes: list[Change] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(change.kind in ("regression", "broken") for change in self.changes)


@dataclass(frozen=True)
class _Step:
    size: str
    ratio: float
    noise: float  # a factor of at least 1
    text: str


def compare(old: Summary, new: Summary, threshold: float = 0.05, speedups: bool = False) -> Comparison:
    """With `speedups`, each variant's speedup over its baseline is compared, in place of its time."""
    changes = []
    for study in {**old.studies, **new.studies}:
        before, after = old.studies.get(study), new.studies.get(study)
        if before and after:
            before, after = _on_shared_clock(before, after)
            _require_comparable(study, before, after, speedups)
        olds, news = before.variants if before else {}, after.variants if after else {}
        for name in {**olds, **news}:
            if name not in olds or name not in news:
                status = f"it is {news[name].status}" if name in news and news[name].status != "ok" else ""
                changes.append(Change(study, name, "added" if name in news else "removed", status))
            else:
                pair = [olds[name], news[name]]
                if before and after and (before.final_sizes, before.calls) != (after.final_sizes, after.calls):
                    pair = [dataclasses.replace(each, final_ms=None, speedup=None) for each in pair]
                changes.append(Change(study, name, *_judge(pair[0], pair[1], threshold, speedups)))
    if all(change.kind in ("added", "removed", "not_compared") for change in changes):
        raise KernelrankError("The summaries have no measured variant in common, so there is nothing to compare.")
    return Comparison(changes)


def _on_shared_clock(old: StudyResult, new: StudyResult) -> tuple[StudyResult, StudyResult]:
    """Where they were ranked on two clocks of the GPU, and both have one of those for all their variants."""
    pair = {old.rank_by, new.rank_by}
    sizes = [at for each in (old, new) for own in each.variants.values() for at in own.sizes.values() if not own.on_cpu]
    clocks = [each for each in GPU_CLOCKS if each in pair and all(each in at.clocks_ms for at in sizes)]
    if len(pair) == 1 or not (clocks and pair <= set(GPU_CLOCKS)):
        return old, new
    return _on_clock(old, clocks[0]), _on_clock(new, clocks[0])


def _on_clock(study: StudyResult, clock: str) -> StudyResult:
    """Size by size, with no Final."""
    if study.rank_by == clock:
        return study

    def moved(size: str, at: SizeResult) -> SizeResult:
        base = study.variants[study.baseline].sizes.get(size)
        time_ms, bounds = at.clocks_ms.get(clock, at.median_ms), at.clock_intervals_ms.get(clock)
        base_ms = base.clocks_ms.get(clock, base.median_ms) if base and at.speedup else None
        return dataclasses.replace(
            at,
            median_ms=time_ms,
            interval_ms=bounds,
            speedup=base_ms and base_ms / time_ms,
            speedup_interval=(base_ms / bounds[1], base_ms / bounds[0]) if base_ms and bounds else None,
        )

    variants = {
        name: dataclasses.replace(
            each, final_ms=None, speedup=None, sizes={size: moved(size, at) for size, at in each.sizes.items()}
        )
        for name, each in study.variants.items()
    }
    return dataclasses.replace(study, rank_by=clock, variants=variants)


def _require_comparable(name: str, old: StudyResult, new: StudyResult, speedups: bool) -> None:
    if speedups:
        if old.baseline != new.baseline:
            raise KernelrankError(
                f"{name}: the baselines differ ({old.baseline}, {new.baseline}), and so do the speedups."
            )
        return
    machines = [study.timed_on or study.machine.cpu for study in (old, new)]
    for what, before, after in (
        ("machines", *machines),
        ("sizes", old.sizes, new.sizes),
        ("clocks", old.rank_by, new.rank_by),
    ):
        if before != after:
            raise KernelrankError(
                f"{name}: the {what} differ ({before} against {after}), so times cannot be compared. "
                "Add --speedups to compare speedups over the baseline."
            )


def _judge(old: VariantResult, new: VariantResult, threshold: float, speedups: bool) -> tuple[str, str, float | None]:
    if old.status == "ok" and new.message.startswith(BROKEN_PROBLEM):
        return "broken", new.message, None
    if old.status in UNKNOWN or new.status in UNKNOWN:
        return "not_compared", f"{old.status} before, {new.status} now", None
    if new.status != "ok":
        return "broken" if old.status == "ok" else "unchanged", f"{new.status}: {new.message}", None
    if old.status != "ok":
        return "mended", f"it was {old.status}", None
    steps = _steps(old, new, speedups)
    if not steps:
        return "not_compared", "no size in common", None
    worst, best = max(steps, key=lambda s: s.ratio / s.noise), min(steps, key=lambda s: s.ratio * s.noise)
    if worst.ratio / worst.noise > 1 + threshold:
        grown = "" if speedups else _grown_kernel(old, new, worst.size)
        return "regression", f"{worst.text}{grown}", worst.ratio
    doubtful = max(steps, key=lambda step: step.ratio)
    if doubtful.ratio > 1 + threshold:
        return (
            "inconclusive",
            f"{doubtful.text}, but noise of ±{units.percent(doubtful.noise - 1)} allows less",
            doubtful.ratio,
        )
    if best.ratio * best.noise < 1 / (1 + threshold):
        return "improvement", best.text, doubtful.ratio
    return "unchanged", steps[-1].text, doubtful.ratio


def _figure(result: VariantResult | SizeResult, speedups: bool) -> tuple[float | None, Interval | None]:
    if speedups:
        return result.speedup, result.speedup_interval
    if isinstance(result, SizeResult):
        return result.median_ms, result.interval_ms
    return result.final_ms, result.final_interval_ms


def _steps(old: VariantResult, new: VariantResult, speedups: bool) -> list[_Step]:
    pairs: list[tuple[str, VariantResult | SizeResult, VariantResult | SizeResult]]
    pairs = [(size, old.sizes[size], new.sizes[size]) for size in new.sizes if size in old.sizes]
    steps = []
    for size, *results in [*pairs, (FINAL, old, new)]:
        (before, old_bounds), (after, new_bounds) = (_figure(result, speedups) for result in results)
        if before and after and before > 0 and after > 0:
            widths = [
                math.log(high / low) / 2 for low, high in filter(None, (old_bounds, new_bounds)) if 0 < low <= high
            ]
            ratio, show = (before / after, units.ratio) if speedups else (after / before, units.ms)
            text = f"{size}: {show(before)} → {show(after)} ({ratio - 1:+.1%} time)"
            steps.append(_Step(size, ratio, math.exp(math.hypot(*widths)), text))
    return steps


def _grown_kernel(old: VariantResult, new: VariantResult, size: str) -> str:
    """At `size` if it was profiled, else at the largest size that was."""
    for each in (size, *reversed(new.sizes)):
        parts = [result.sizes[each].breakdown if each in result.sizes else None for result in (old, new)]
        if parts[0] and parts[1]:
            before, after = ({**part.kernels_ns, "copies": part.copy_ns} for part in (parts[0], parts[1]))
            name = max(after, key=lambda kernel: after[kernel] - before.get(kernel, 0))
            if after[name] <= before.get(name, 0):
                return f". No kernel grew at {each}, so the time went to the host or to idle GPU"
            was = f"grew from {units.ns(before[name])} to" if name in before else "is new, and takes"
            return f". {short_name(name)} {was} {units.ns(after[name])} at {each}"
    return ""
