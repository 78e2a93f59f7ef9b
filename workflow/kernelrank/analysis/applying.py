"""What the winners of sites should save a model, beside what they did save."""

import math
from dataclasses import dataclass, field

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Check
from kernelrank.formats.sites import IDLE, ON_DEVICE, ON_HOST, Applied, Chosen, Step
from kernelrank.formats.summary import VariantResult

# A GPU that never waits for the host still idles between its kernels.
GPU_BOUND = 0.85


@dataclass(frozen=True)
class Model:
    """What a model's study knows besides its own measurements."""

    steps: dict[str, Step] = field(default_factory=dict)  # by size
    chosen: dict[str, list[Chosen]] = field(default_factory=dict)  # by the variant that applies them


def predicted_saving_ms(step: Step | None, in_graph: bool, on_device_ms: float, on_host_ms: float) -> float:
    """Outside a graph, a step takes as long as the slower of the host and the GPU."""
    if step and step.clock != "gpu":
        return on_host_ms
    busy_ms = sum(row.time_ms for row in step.sites if row.at != IDLE) if step else 0.0
    if step is None or in_graph or busy_ms >= GPU_BOUND * step.step_ms:
        return on_device_ms
    return step.step_ms - max(step.step_ms - on_host_ms, busy_ms - on_device_ms)


def add(results: dict[str, VariantResult], study: Study, variant: Variant, model: Model, check: Check) -> None:
    outcome, chosen = results[variant.name], model.chosen[variant.name]
    observed = next(iter(check.points.values())).observed
    for site in chosen:
        counts = [
            each.applied[site.study]
            for size, each in observed.items()
            if size in study.sizes and site.study in each.applied
        ]
        dispatch_ms = {size: each.dispatch_ms.get(site.study, 0.0) for size, each in observed.items()}
        savings = {
            size: predicted_saving_ms(
                model.steps.get(size), variant.graph, each[ON_DEVICE], each[ON_HOST] - dispatch_ms.get(size, 0.0)
            )
            for size, each in site.savings_ms.items()
        }
        calls, fallbacks = sum(each[0] for each in counts), sum(each[1] for each in counts)
        final = _mean(study, {size: savings.get(size, 0.0) for size in study.final_sizes}) if savings else None
        outcome.applied[site.study] = Applied(site.at, calls, fallbacks, final, list(site.winners.codes), savings)
        if fallbacks:
            outcome.warnings.append(
                f"{fallbacks} of the {calls} calls of {site.at} were never checked, and ran the original."
            )
        elif outcome.sizes and not calls:
            outcome.warnings.append(f"{site.at} was never called, so the winners of {site.study} did not run.")
    if outcome.status in ("wrong", "fragile", "crashed") and not any(
        f"site {each.at!r}" in outcome.message for each in chosen
    ):
        outcome.message += (
            "\nIt applies " + " and ".join(f"{each.study} at the site {each.at!r}" for each in chosen) + "."
        )
    _add_measured(results, study, variant)


def _mean(study: Study, by_size: dict[str, float]) -> float:
    """A saving may be negative, so it has no geometric mean."""
    weights = {size: study.calls.get(size, 1) for size in by_size}
    return sum(weights[size] * each for size, each in by_size.items()) / sum(weights.values())


def twin_of(study: Study, variant: Variant) -> str | None:
    """The variant that is the same, but for the winners."""

    def manner(each: Variant) -> tuple[object, ...]:
        return each.source, each.graph, each.is_compiled_reference

    alike = (name for name, each in study.variants.items() if not each.apply and manner(each) == manner(variant))
    return next(alike, None)


def _add_measured(results: dict[str, VariantResult], study: Study, variant: Variant) -> None:
    outcome, twin = results[variant.name], twin_of(study, variant)
    if twin is None or any(each.predicted_saving_ms is None for each in outcome.applied.values()):
        return
    for size, at in outcome.sizes.items():
        if plain := results[twin].sizes.get(size):
            at.predicted_saving_ms = sum(each.by_size_ms.get(size, 0.0) for each in outcome.applied.values())
            at.saving_ms = plain.median_ms - at.median_ms
            if plain.interval_ms and at.interval_ms:
                at.saving_error_ms = math.hypot(*(high - low for low, high in (plain.interval_ms, at.interval_ms))) / 2
