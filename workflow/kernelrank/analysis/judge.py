"""A study's measurements to its result: ranks, the selected variant, gaps and the verdict."""

import itertools

from kernelrank.analysis import applying, by_size, doubts, fitting, footing, gap, ranking, targets
from kernelrank.analysis.standings import Standings
from kernelrank.analysis.variant_result import variant_result
from kernelrank.config.model import Study
from kernelrank.formats.measurements import Machine
from kernelrank.formats.profile import Measurements
from kernelrank.formats.summary import Description, Origin, SizeResult, StudyResult, VariantResult
from kernelrank.support import units

# A card touches its power cap for moments under any heavy kernel.
THROTTLED_SHARE = 0.1
# Under that cap the clock gives way by a few steps all the time, which is not worth a word.
FALLEN_CLOCK = 0.9
# A noise floor this many times the tie is worth a warning: it, and no longer the tie, decides what is a win.
NOISY = 2.0
FATES = {
    "build_failed": "does not build",
    "wrong": "is wrong",
    "fragile": "is fragile",
    "crashed": "crashed",
    "timed_out": "timed out",
    "unavailable": "cannot run here",
    "not_measured": "was not measured",
}


def judge(
    study: Study,
    measured: Measurements,
    origin: Origin,
    about: dict[str, Description],
    model: applying.Model | None = None,
) -> StudyResult:
    standings = Standings(study, measured)
    variants = {name: variant_result(standings, variant, about[name]) for name, variant in study.variants.items()}
    for size in (None, *study.sizes):
        _compare(standings, variants, size)
    selected, model = standings.selected(), model or applying.Model()
    for name in model.chosen:
        applying.add(variants, standings, name, model)
    outcomes = [targets.evaluate(t, standings, variants, selected) for t in study.targets or [targets.DEFAULT_TARGET]]
    timing = measured.timing
    machine = timing.machine
    if origin == "imported":
        machine = Machine(gpu=standings.reference and standings.gpu_of(standings.reference))
    result = StudyResult(
        origin=origin,
        machine=machine,
        baseline=study.baseline,
        selected=selected,
        verdict=targets.verdict_of([outcome.status for outcome in outcomes]),
        targets=outcomes,
        variants=variants,
        date=None if origin == "imported" else timing.date,
        sizes={size: study.sizes[size] for size in study.by_size(list(study.sizes))},
        check_sizes=study.check_sizes,
        final_sizes=standings.study.final_sizes,
        calls=study.calls,
        by_size=by_size.choices(standings),
        rank_by=standings.study.rank_by,
        tie=study.tie,
        tie_ms=standings.tie_ms,
        time_budget_s=study.time_budget_s,
        timing_s=sum(size.seconds for size in timing.sizes.values()) or None,
        noise_floor=standings.noise_floor(None),
        ceilings=timing.ceilings,
        conditions=timing.conditions,
        categories=study.categories,
        shapes=standings.shapes,
        suite=study.suite,
        steps=model.steps,
    )
    result.gaps = [found for pair in _pairs(result) if (found := gap.between(result, *pair))]
    result.doubt = doubts.too_good(standings, selected, variants[selected]) if selected else ""
    alarm = [f"Do not trust the time of {selected}, the selected variant: {result.doubt}."] if result.doubt else []
    result.warnings = alarm + fitting.about_study(study, measured) + doubts.about_study(standings)
    result.warnings += footing.about_study(study, timing) + timing.warnings + _warnings(result)
    return result


def _compare(standings: Standings, variants: dict[str, VariantResult], size: str | None) -> None:
    """Fill in ranks and speedups, at one size or on the Final."""
    times = {name: time for name in variants if (time := standings.comparable_time(name, size))}
    baseline = times.get(standings.study.baseline)
    sound = {name: time for name, time in times.items() if variants[name].status == "ok"}
    ranks = ranking.ranks(sound, standings.margin(size))
    for name in times:
        result: VariantResult | SizeResult = variants[name].sizes[size] if size else variants[name]
        result.rank = ranks.get(name)
        if baseline:
            speedup = baseline / times[name]
            result.speedup, result.speedup_interval = speedup.value, speedup.interval()
        if size is None:
            variants[name].final_ms, variants[name].final_interval_ms = times[name].value, times[name].interval()


def _pairs(result: StudyResult) -> list[tuple[str, str, str | None]]:
    """The selected variant and its rival, the pairs that targets name, and each variant with the one before it."""
    pairs = [(result.selected, result.rival, result.final_sizes[0] if len(result.final_sizes) == 1 else None)]
    pairs += [
        (each.variant, each.over, each.sizes[0] if len(each.sizes) == 1 else None)
        for each in result.targets
        if each.kind == "speedup"
    ]
    ladder = [name for name, variant in result.variants.items() if variant.sizes]
    pairs += [(before, name, None) for before, name in itertools.pairwise(ladder)]
    unique: dict[frozenset[str], tuple[str, str, str | None]] = {}
    for first, second, size in pairs:
        if first and second and first != second and {first, second} <= result.variants.keys():
            unique.setdefault(frozenset((first, second)), (first, second, size))
    return list(unique.values())


def _warnings(result: StudyResult) -> list[str]:
    warnings = []
    baseline = result.variants[result.baseline]
    if baseline.final_ms is None and result.selected:
        cause = ("is not ranked" if baseline.message else "has no Final") if baseline.sizes else FATES[baseline.status]
        warnings.append(f"The baseline, {result.baseline}, {cause}, so there are no speedups over it.")
    for reason, share in (result.conditions.throttled if result.conditions else {}).items():
        if share >= THROTTLED_SHARE:
            warnings.append(f"The GPU was throttled ({reason}) for {units.percent(share)} of the timing.")
    state = result.conditions
    low, high = (state.throttled_sm_clock_mhz, state.highest_sm_clock_mhz) if state else (None, None)
    if low and high and low < FALLEN_CLOCK * high:
        warnings.append(
            f"The clock fell from {high:,.0f} to as little as {low:,.0f} MHz while the GPU was throttled. "
            "Variants take turns in random order, so that touches them all."
        )
    if result.noise_floor and result.noise_floor > NOISY * max(result.tie, 0.01):
        warnings.append(f"The same variant differed from itself by {units.percent(result.noise_floor)}; less is a tie.")
    return warnings
