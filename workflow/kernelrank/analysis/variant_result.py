"""One variant's row of the summary, before it is compared with any other."""

import numpy as np

from kernelrank.analysis import fairness, fallback, fitting, phrases, roofline
from kernelrank.analysis.kernels import findings
from kernelrank.analysis.standings import Standings
from kernelrank.config.model import CLOCKS, COLD, GPU_CLOCKS, TIMESTAMPS
from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Check, Observed, PointCheck
from kernelrank.formats.profile import Profile, Profiles
from kernelrank.formats.summary import Breakdown, Description, PointResult, SizeResult, VariantResult
from kernelrank.support import units

HIDDEN_KERNELS = "kernels inside graph launches"
# Beyond this, an end-to-end rank says as much about the host as about the variant.
HOST_LIMITED = 1.5
# Below this, the synchronisation that ends an end-to-end sample explains the difference.
HOST_BOUND_FLOOR_MS = 0.025


def variant_result(standings: Standings, variant: Variant, about: Description) -> VariantResult:
    study, name = standings.study, variant.name
    check = standings.measured.checks.get(name) or Check({"": PointCheck()})
    profiles = standings.measured.profiles.get(name) or Profiles()
    failures = standings.failures(name)
    result = VariantResult("ok", peer=variant.peer, on_cpu=variant.on_cpu, sanitized=check.sanitized, about=about)
    result.notes, result.warnings = check.notes + profiles.notes, list(check.warnings)
    for size in study.by_size(variant.sizes):
        if at_size := _size_result(standings, variant, size, check, profiles):
            result.sizes[size] = at_size
    result.search = standings.measured.searches.get(name)
    if variant.is_sweep:
        result.points = [_point_result(standings, variant, label, check, failures) for label in variant.labelled_points]
    largest = next(reversed(result.sizes), None)
    point = result.sizes[largest].point if largest else next(iter(check.points))
    result.resources = check.points[point].resources
    if part := profiles.at(largest or variant.sizes[0], point):
        result.profile = findings.explained(part.profile, _setting(result, standings, variant, part.size))
        result.profile_size, result.trace, result.counters_report = part.size, part.trace, part.counters_report
    result.notes += fitting.about_counters(standings.measured, name)
    if largest is None:
        failure = _main_failure(failures, len(variant.points))
        result.status, result.message = failure.status, failure.message
        result.checked = failure.status in ("wrong", "fragile")
        return result
    if (timed := standings.samples(name, largest)) and timed.adapter:
        result.adapter, result.on_cpu = timed.adapter, timed.in_software
    chosen = [check.points[label] for label in dict.fromkeys(size.point for size in result.sizes.values())]
    result.checked = bool(study.problem) and not variant.imported
    result.error = max((point.error for point in chosen if point.error is not None), default=None)
    result.tolerance = chosen[0].tolerance
    result.checked_sizes = list(
        dict.fromkeys(size for point in chosen for size in point.passed_sizes if result.checked)
    )
    result.harder_cases = min(len(point.harder) for point in chosen)
    result.prepares, result.message = fairness.prepares(study, standings.measured, name), standings.objection(name)
    if (doubt := standings.measured.timing.sanitized.get(name)) is not None:
        result.sanitized = not doubt
        result.warnings += [f"The sanitizer did not finish with it, so faults may be hidden: {doubt}"] if doubt else []
    if drifts := [each.drift for size in result.sizes if (each := standings.samples(name, size)) and each.age]:
        result.notes.append(
            "It was timed in earlier rounds than some others, beside the same baseline. Its intervals allow for the "
            f"machine having moved by {units.percent(max(drifts))} since."
        )
    result.fell_back = fallback.fell_back(standings, variant)
    result.warnings += [fallback.NOTE] * result.fell_back
    _add_remarks(result, standings, variant, failures)
    if broken := standings.fragility(name):
        result.status, result.message = "fragile", broken
    return result


def _main_failure(failures: dict[str, Failure], points: int) -> Failure:
    if not failures:
        return Failure("not_measured", "it has no samples on this study's clock")
    label = min(failures, key=lambda label: failures[label].status != "wrong")
    failure = failures[label]
    alike = len({each.message for each in failures.values()}) == 1
    return (
        failure
        if points == 1 or alike
        else Failure(failure.status, f"No point is left. With {label}: {failure.message}")
    )


def _point_result(
    standings: Standings, variant: Variant, label: str, check: Check, failures: dict[str, Failure]
) -> PointResult:
    failure = failures.get(label) or Failure("ok", "")
    sweeps = {size: timing.sweeps.get(variant.name, {}) for size, timing in standings.measured.timing.sizes.items()}
    sizes = {size: points[label] for size, points in sweeps.items() if label in points and label not in failures}
    params = variant.labelled_points[label]
    return PointResult(label, params, failure.status, failure.message, sizes, check.points[label].resources)


def _size_result(
    standings: Standings, variant: Variant, size: str, check: Check, profiles: Profiles
) -> SizeResult | None:
    time, samples = standings.time(variant.name, size), standings.samples(variant.name, size)
    if time is None:
        return None
    result = SizeResult(time.value, samples=1, interval_ms=time.interval(), point=samples.point if samples else "")
    work = standings.work(size)
    result.rates = {name: amount / time.value * 1e3 for name, amount in roofline.amounts(work).items()}
    if part := profiles.at(size, result.point):
        result.breakdown = breakdown(part.profile)
    if samples is None:
        return result
    values = np.concatenate(samples.on(standings.study.clock_of(variant.name)))
    result.samples, result.quantiles_ms = len(values), np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
    result.tuned = check.points[samples.point].observed.get(size, Observed()).tuned
    result.params = variant.labelled_points[samples.point]
    result.clocks_ms = {clock: float(np.median(np.concatenate(rounds))) for clock, rounds in samples.rounds_ms.items()}
    times = {clock: standings.time(variant.name, size, clock) for clock in samples.rounds_ms if clock in CLOCKS}
    result.clock_intervals_ms = {clock: bounds for clock, each in times.items() if each and (bounds := each.interval())}
    result.graph_calls = samples.calls
    result.host_ms = float(np.median(samples.host_ms)) if samples.host_ms else None
    result.energy_j, result.power_w, result.conditions = samples.energy_j, samples.power_w, samples.conditions
    result.memory_bytes = check.points[samples.point].memory_bytes.get(size)
    if samples.conditions:
        result.memory_bytes = samples.conditions.added_memory_bytes or None
        result.energy_j, result.power_w = samples.conditions.energy_j, samples.conditions.power_w
    result.metrics = {name: _typical(runs) for name, runs in samples.metrics.items() if any(runs)}
    if not (variant.on_cpu or samples.adapter) and (floor := roofline.floor(work, standings.measured.timing.ceilings)):
        result.roofline, result.bound = floor[0] / time.value, floor[1]
    gpu_ms = result.clocks_ms.get(standings.study.rank_by if standings.study.rank_by in GPU_CLOCKS else COLD)
    if result.breakdown and gpu_ms:
        result.profiler_overhead = (result.breakdown.busy_ns + (result.breakdown.idle_ns or 0)) / 1e6 / gpu_ms - 1
    return result


def _typical(runs: list[list[float]]) -> list[float]:
    """The series of the run whose last value is the median one: a curve that was really printed."""
    printed = sorted(filter(None, runs), key=lambda series: series[-1])
    return printed[len(printed) // 2]


def breakdown(profile: Profile) -> Breakdown | None:
    if not profile.busy_ns:
        return None
    runs, rows = profile.iterations, profile.kernels or []
    kernels = {row.name: 0.0 for row in rows}
    for row in rows:
        kernels[row.name] += (row.total_ns if row.exclusive_ns is None else row.exclusive_ns) / runs
    if profile.split and profile.graphs and profile.graphs.count:
        kernels[HIDDEN_KERNELS] = profile.split.kernel_ns / runs - sum(kernels.values())
    copy_ns = profile.split.copy_ns / runs if profile.split else profile.busy_ns - sum(kernels.values())
    idle_ns = profile.split.idle_ns / runs if profile.split else None
    return Breakdown(kernels, copy_ns, idle_ns, sum(row.count for row in rows) / runs)


def _setting(result: VariantResult, standings: Standings, variant: Variant, size: str) -> findings.Setting:
    shapes, at = standings.shapes.get(size), result.sizes.get(size)
    # A printed metric may cover only a part of the program that was traced.
    run_ms = at and (at.median_ms if standings.study.rank_by in CLOCKS else at.clocks_ms.get("end_to_end"))
    return findings.Setting(
        result.resources,
        standings.measured.timing.ceilings.get("bytes"),
        at.roofline if at else None,
        any(spec.dtype in ("float64", "complex128") for spec in (*shapes.inputs, *shapes.outputs)) if shapes else None,
        run_ms * 1e6 if run_ms else None,
        not variant.imported,
    )


def _add_remarks(result: VariantResult, standings: Standings, variant: Variant, failures: dict[str, Failure]) -> None:
    study, notes = standings.study, result.notes
    shares = {size: at.roofline for size, at in result.sizes.items() if at.roofline}
    bound = next(reversed(result.sizes.values())).bound
    most = roofline.most_share(bound, standings.measured.timing.ceilings)
    result.warnings += filter(None, [roofline.warning(shares, most)])
    result.warnings += fitting.about_variant(study, standings.measured, variant.name)
    notes += filter(None, [roofline.note(shares, bound, most)])
    if failures:
        result.warnings.append(f"{len(failures)} of its {len(variant.points)} points failed, and are left out.")
    samples = [each for size in result.sizes if (each := standings.samples(variant.name, size))]
    if any(each.synchronises for each in samples):
        notes.append("It waits for the GPU during a run, so its GPU time includes the host's launches and pauses.")
    if any(each.other_streams for each in samples):
        notes.append("It leaves work on other streams, and is timed until all of them are done.")
    reasons = [each.uncaptured for each in samples if each.uncaptured]
    notes += [f"It has no steady time, since it cannot be replayed in a graph: {reason}." for reason in reasons[:1]]
    if any(each.copied for each in samples):
        notes.append(
            "What it returns is not yet plain memory of its own, so its time includes a copy that makes it so."
        )
    if result.prepares and not result.message:
        notes.append(f"It works on {', '.join(result.prepares)} outside its time, which this study allows.")
    for size, at in result.sizes.items():
        if (each := standings.samples(variant.name, size)) and each.repeated_ms:
            result.warnings.append(
                f"At {size} it takes {units.ms(each.repeated_ms)} on inputs that it has seen, so something remembers "
                f"them. What counts is its {units.ms(at.median_ms)} on new ones."
            )
        elif each and each.typical_ms:
            result.warnings.append(
                f"At {size} most calls take {units.ms(each.typical_ms)}, and some far longer. "
                f"What counts is their mean, {units.ms(at.median_ms)}."
            )
    if any(each.unaudited for each in samples):
        notes.append("New inputs did not fit what it had prepared or loaded, so it was timed on one input only.")
    if any(each.host_only for each in samples) and study.rank_by in GPU_CLOCKS:
        notes.append(f"It has no {study.rank_by} GPU time, so its time is the host's.")
    if result.adapter:
        notes.append(f"It ran on {result.adapter}." + " That says little of its speed on a GPU." * result.on_cpu)
    is_mixed = any(TIMESTAMPS not in each.clocks for each in study.variants.values())
    if result.adapter and is_mixed and study.rank_by == "end_to_end":
        notes.append("Its timestamps are no clock of the other variants, so it is ranked on the host's time.")
    notes += variant.remarks()
    for size, at in result.sizes.items():
        choices = [
            f"{config} for {kernel}" for kernel, each in at.tuned.items() for config in dict.fromkeys(each.values())
        ]
        notes += [f"At {size}, Triton's autotuner chose {' and '.join(choices)}."] * bool(choices)
    slow_host = {size: at for size, at in result.sizes.items() if (at.host_ms or 0) > at.median_ms}
    if slow_host and study.rank_by in GPU_CLOCKS:
        size, at = next(reversed(slow_host.items()))
        notes.append(
            f"At {phrases.listed(list(slow_host))}, a call costs the host more than the GPU: "
            f"{units.ms(at.host_ms or 0)} against {units.ms(at.median_ms)}{f' at {size}' * (len(slow_host) > 1)}. "
            "Outside a graph, the host sets the pace."
        )
    size, at = next(reversed(result.sizes.items()))
    gpu_ms = at.clocks_ms.get("cold")
    if gpu_ms and study.rank_by == "end_to_end" and at.median_ms > HOST_LIMITED * gpu_ms + HOST_BOUND_FLOOR_MS:
        remarks = result.warnings if variant.name == study.baseline else notes
        remarks.append(
            f"This host limits it: at {size} the GPU needs {units.ms(gpu_ms)} of its {units.ms(at.median_ms)}."
        )
    result.warnings += filter(None, [result.message])
    gpu = standings.gpu_of(variant.name)
    if (clock := study.clock_of(variant.name)) != study.rank_by:
        notes.append(f"Not ranked: its clock is {clock}, which does not agree with the study's, {study.rank_by}.")
    elif not standings.is_comparable(variant.name):
        result.warnings.append(
            f"Not ranked: it ran on {gpu or 'an unknown machine'}, and {standings.reference} did not."
        )
    elif variant.imported:
        notes.append(
            "Its time is the GPU's busy time in the trace." + ("" if gpu else " The trace does not name its GPU.")
        )
