"""The verdict of `kernelrank try`, for the terminal."""

import dataclasses
import textwrap

from kernelrank.formats.profile import Profile
from kernelrank.formats.summary import StudyResult, VariantResult
from kernelrank.render import headlines, source_tables, study_tables, terminal, words
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name

NOT_SANITIZED = "No sanitizer was run. The report runs one on the variant that it selects."
MAX_KERNELS, MAX_FINDINGS = 4, 3


def text(name: str, study: StudyResult, on_trial: list[str], changes: dict[str, float]) -> str:
    # A trial selects no winner: that needs all the variants, and the sanitizer.
    shown = dataclasses.replace(study, selected=None)
    blocks = [f"{name}: {words.origin(study)}", terminal.table(study_tables.ranking(name, shown, brief=True))]
    blocks += [terminal.table(passes)] if (passes := study_tables.passes(name, shown)) else []
    blocks += [
        _about(each, study, changes.get(each))
        for each in study.variants
        if each in on_trial or study.variants[each].status != "ok"
    ]
    blocks += [headlines.by_size(study)]
    blocks += [gap.sentence for gap in study.gaps[:1] if study.variants[gap.slower].profile]
    remarks = [*(f"Warning: {text}" for text in words.cautions(study)), *words.shared_notes(study)]
    return terminal.page([*blocks, "\n".join([*remarks, *[NOT_SANITIZED] * bool(study.machine.gpu)])])


def _about(name: str, study: StudyResult, change: float | None) -> str:
    variant = study.variants[name]
    if variant.status != "ok":
        return "\n".join([f"{name}: {variant.status}: {variant.message}", *_resources(variant)])
    facts = [f"{name}: ok", _change(change, study.tie)]
    points = {size: at.point for size, at in variant.sizes.items() if at.point}
    if len(set(points.values())) > 1:
        facts += ["best point " + "; ".join(f"{point} at {size}" for size, point in points.items())]
    else:
        facts += [f"best point {point}" for point in set(points.values())]
    facts += [f"error {variant.error:.2g}"] if variant.error else []
    failed = [f"  {point.label}: {point.status}: {point.message}" for point in variant.points if point.status != "ok"]
    profile = variant.profile or Profile()
    findings = [
        f"  {terminal.kind_and_place(each)}: {each.message} Try: {each.advice}"
        for each in source_tables.worded(profile)[:MAX_FINDINGS]
    ]
    inside = [textwrap.indent(text, "  ") for text in terminal.kernels(profile)[:MAX_KERNELS]]
    return "\n".join([", ".join(facts), *_resources(variant), *failed[:1], *inside, *findings])


def _change(change: float | None, tie: float) -> str:
    if change is None:
        return "no earlier attempt"
    if abs(change - 1) < tie:
        return "as fast as its last attempt"
    return f"{units.percent(abs(change - 1))} {'less' if change < 1 else 'more'} time than its last attempt"


def _resources(variant: VariantResult) -> list[str]:
    return [
        f"  {short_name(each.kernel)}: {each.registers} registers, "
        + (f"spills {units.amount(each.spill_bytes, 'B')}" if each.spill_bytes else "no spills")
        + (f", {units.amount(each.shared_bytes, 'B')} of shared memory" if each.shared_bytes else "")
        for each in variant.resources[:MAX_KERNELS]
    ]
