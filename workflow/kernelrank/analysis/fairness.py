"""Work that a variant does outside its time, and whether its study allows that."""

from kernelrank.config.model import COLD, Study
from kernelrank.formats.measurements import Samples
from kernelrank.formats.profile import Measurements
from kernelrank.support import nesting

# collect() does real work if it takes this share of a run, beyond what calling a function may take.
COLLECT_SHARE, COLLECT_SLACK_MS = 0.1, 0.025


def _samples(measured: Measurements, name: str) -> list[Samples]:
    return [size.variants[name] for size in measured.timing.sizes.values() if name in size.variants]


def _outputs(measured: Measurements) -> list[str]:
    shapes = (shapes for check in measured.checks.values() for shapes in check.shapes.values())
    return next((nesting.roots(spec.name for spec in each.outputs) for each in shapes), [])


def prepares(study: Study, measured: Measurements, name: str) -> list[str]:
    """The inputs that it works on in setup() or reset(), and the outputs that it works on in collect()."""
    if name not in measured.checks or study.variants[name].starts_programs:
        return []
    finishes = any(
        (each.collect_ms or 0)
        > COLLECT_SHARE * min(map(min, each.on("end_to_end") or each.on(COLD) or each.on(study.clock_of(name))))
        + COLLECT_SLACK_MS
        for each in _samples(measured, name)
    )
    return list(dict.fromkeys(measured.checks[name].prepares + (_outputs(measured) if finishes else [])))


def allowed(study: Study, measured: Measurements) -> list[str]:
    """A baseline that keeps state and collects its outputs from there allows that to all."""
    own = prepares(study, measured, study.baseline)
    collects = any(each.collect_ms is not None for each in _samples(measured, study.baseline))
    return list(
        dict.fromkeys(
            [*(own if study.prepared is None else study.prepared), *(_outputs(measured) if own and collects else [])]
        )
    )


def objection(study: Study, measured: Measurements, name: str) -> str:
    """Why it is not ranked, with the line that would allow it; empty if it is."""
    fair = allowed(study, measured)
    extra = [each for each in prepares(study, measured, name) if each not in (*fair, *study.variants[name].prepared)]
    if not extra:
        return ""
    hook = "setup() or reset()" if set(extra) & set(measured.checks[name].prepares) else "collect()"
    return (
        f"Not ranked: it works on {', '.join(extra)} in {hook}, outside its time. "
        f"If that is fair, add `prepared: [{', '.join([*fair, *extra])}]` to the study."
    )
