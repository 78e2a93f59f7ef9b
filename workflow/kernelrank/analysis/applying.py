"""What the winners of sites should save a model, beside what they did save."""

from dataclasses import dataclass, field

from kernelrank.analysis.standings import Standings
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats.sites import IDLE, Applied, Chosen, Step
from kernelrank.formats.summary import VariantResult

# A GPU that never waits for the host still idles between its kernels.
GPU_BOUND = 0.85


@dataclass(frozen=True)
class Model:
    """What a model's study knows besides its own measurements."""

    steps: dict[str, Step] = field(default_factory=dict)  # by size
    chosen: dict[str, list[Chosen]] = field(default_factory=dict)  # by the variant that applies them


def predicted_saving_ms(step: Step | None, on_device_ms: float, on_host_ms: float | None) -> float:
    """A step takes as long as the slower of the host and the GPU. In a graph, the host has no part in a site."""
    if step is None or on_host_ms is None:
        return on_device_ms
    if step.clock != "gpu":
        return on_host_ms
    busy_ms = sum(row.time_ms for row in step.sites if row.at != IDLE)
    if busy_ms >= GPU_BOUND * step.step_ms:
        return on_device_ms
    return step.step_ms - max(step.step_ms - on_host_ms, busy_ms - on_device_ms)


def add(results: dict[str, VariantResult], standings: Standings, name: str, model: Model) -> None:
    study, outcome, chosen = standings.study, results[name], model.chosen[name]
    observed = next(iter(standings.measured.checks[name].points.values())).observed
    on_host_ms = {size: each.host_savings_ms for size in study.sizes if (each := standings.samples(name, size))}
    for site in chosen:
        counts = [
            each.applied[site.study]
            for size, each in observed.items()
            if size in study.sizes and site.study in each.applied
        ]
        savings = {
            size: predicted_saving_ms(model.steps.get(size), gain_ms, on_host_ms.get(size, {}).get(site.study))
            for size, gain_ms in site.gains_ms.items()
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
    _add_measured(outcome, standings, name)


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


def _add_measured(outcome: VariantResult, standings: Standings, name: str) -> None:
    twin = twin_of(standings.study, standings.study.variants[name])
    if twin is None or any(each.predicted_saving_ms is None for each in outcome.applied.values()):
        return
    for size, at in outcome.sizes.items():
        if (plain := standings.time(twin, size)) and (own := standings.time(name, size)):
            at.predicted_saving_ms = sum(each.by_size_ms.get(size, 0.0) for each in outcome.applied.values())
            saved = plain - own
            at.saving_ms = saved.value
            if interval := saved.interval():
                at.saving_error_ms = (interval[1] - interval[0]) / 2
