"""Which points are fragile: right on the problem's own inputs, and wrong on a harder case that counts."""

from collections.abc import Iterable, Mapping

from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Breakage, Check


def breakages(checks: Mapping[str, Check], name: str, labels: Iterable[str]) -> list[Breakage]:
    """A case counts if the reference passes it in the outputs' own precision, or a variant does that is right."""
    own = [each for label in labels for each in checks[name].points[label].breakages] if name in checks else []
    if all(each.is_fair for each in own):
        return own
    passed = {case for check in checks.values() for label in check.passing for case in check.points[label].harder}
    return [each for each in own if each.is_fair or each.case in passed]


def message(variant: Variant, found: list[Breakage]) -> str:
    inputs = list(dict.fromkeys(each.input for each in found))
    others = f" Harder values of {', '.join(inputs[1:])} break it too." if inputs[1:] else ""
    line = variant.dialect.line("fixed", [*variant.fixed, *inputs])
    where = "bench()" if variant.dialect.in_call else "the study"
    return f"{found[0].message.rstrip('.')}.{others} If such inputs never come, add {line} to {where}."
