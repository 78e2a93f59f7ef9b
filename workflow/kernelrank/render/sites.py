"""Where a model's step goes, and what the winners of its sites did for it."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from kernelrank.formats.sites import SiteTime, Step
from kernelrank.formats.summary import SizeResult, StudyResult
from kernelrank.render.study_tables import variant_cells
from kernelrank.render.table import Cell, Row, Table, anchor, figure, whole_number, without_empty_columns
from kernelrank.support import units

ESTIMATES = "Least is an estimate of what a site's bytes and arithmetic allow, and To gain is the rest of its time."
CLOCKS = {
    "cpu": "There is no GPU, so these are the CPU's times.",
    "gpu": "This is the model as it is, outside a graph, where the GPU idles whenever it waits for the host.",
}
# A smaller part of a site is not worth a study.
MIN_PART = 0.05


def _site(row: SiteTime) -> Cell:
    parts = [f"{kind} {units.percent(share)}" for kind, share in row.parts.items() if share >= MIN_PART]
    return Cell(row.at, style="code", detail="without its parts" if row.without_parts else ", ".join(parts))


def _winner(row: SiteTime, winners: Mapping[str, Cell]) -> Cell:
    """Its own, or else that of its largest part that has one."""
    at = next((each for each in (row.at, *row.parts) if each in winners), None)
    if at is None:
        return Cell("")
    return winners[at] if at == row.at else replace(winners[at], detail=f"{winners[at].detail} at {at}".strip())


def table(size: str, step: Step, winners: Mapping[str, Cell]) -> Table:
    """The bars lie end to end, so that together they are the step."""
    ends, rows = itertools.accumulate(row.share for row in step.sites), []
    for row, end in zip(step.sites, ends, strict=True):
        share = Cell(units.percent(row.share), row.share, "number step", bar=(end - row.share, end))
        cells = [_site(row), share, figure(row.time_ms, units.ms), _winner(row, winners)]
        cells += [figure(row.least_ms, units.ms), figure(row.gain_ms, units.ms)]
        cells += [figure(row.calls or None, whole_number), figure(row.kernels or None, whole_number)]
        rows += [Row([*cells, Cell(", ".join(row.shapes))])] if row.time_ms or row.calls else []
    launched = "Kernels" if step.clock == "gpu" else "Operators"
    header = ["Site", "Share", "Time", "Winner", "Least", "To gain", "Calls", launched, "First argument"]
    title = f"One step at {size}: {units.ms(step.step_ms)}"
    return without_empty_columns(Table(header, rows, title, sortable=False))


def note(steps: Mapping[str, Step]) -> str:
    return " ".join([*dict.fromkeys(CLOCKS[step.clock] for step in steps.values()), ESTIMATES])


def tables(name: str, studies: Mapping[str, StudyResult]) -> list[Table]:
    """Of a model's study, with a link to the study of each site that has one."""
    own, made = {title: study for title, study in studies.items() if study.site_of == name}, []
    for size, step in studies[name].steps.items():
        winners, speedups = {}, {}
        for title, study in own.items():
            variant, speedup = _best(study, size)
            is_gain = speedup and variant != study.baseline
            winners[study.site] = Cell(variant, link=anchor(title), detail=units.ratio(speedup) if is_gain else "")
            speedups[study.site] = speedup if size in study.by_size and step.clock == "gpu" else 0.0
        rows = [_within_reach(row, speedups.get(row.at, 0.0)) for row in step.sites]
        made.append(table(size, replace(step, sites=rows), winners))
    return made


def _best(study: StudyResult, size: str) -> tuple[str, float]:
    """With its speedup, or 0. A site that has one shape at a size of the model has a size of that name."""
    if choice := study.by_size.get(size):
        return choice.variant, study.variants[choice.variant].sizes[size].speedup or 0.0
    return (study.selected, study.variants[study.selected].speedup or 0.0) if study.selected else ("none", 0.0)


def _within_reach(row: SiteTime, speedup: float) -> SiteTime:
    """An estimate counts all of an input, of which a call may use only part. What a winner has reached overrules it."""
    if not (speedup and row.least_ms) or row.least_ms <= row.time_ms / speedup:
        return row
    return replace(row, least_ms=row.time_ms / speedup, gain_ms=row.time_ms - row.time_ms / speedup)


def applied(name: str, study: StudyResult) -> Table:
    names = variant_cells(name, study)
    rows = [
        Row(
            [
                names[variant],
                Cell(site.at, link=anchor(title)),
                Cell(", ".join(site.variants) or "the original"),
                figure(site.calls, whole_number),
                figure(site.fallbacks, whole_number),
                figure(site.predicted_saving_ms, units.ms),
            ]
        )
        for variant, result in study.variants.items()
        for title, site in result.applied.items()
        if result.sizes or site.calls
    ]
    header = ["Variant", "Site", "Winners", "Calls", "Fallbacks", "Predicted saving"]
    remark = "Counts are of one step at each size. A fallback is a call that was never checked, and ran the original."
    return Table(header, rows, note=remark, sortable=False)


def savings(name: str, study: StudyResult) -> Table:
    names = variant_cells(name, study)
    rows = [
        Row([names[variant], Cell(size), *(figure(each, units.ms) for each in _savings_ms(at))])
        for variant, result in study.variants.items()
        for size, at in result.sizes.items()
        if at.saving_ms is not None
    ]
    remark = "The time saved in one step, against the same variant without the winners."
    return Table(["Variant", "Size", "Predicted", "Measured", "Give or take"], rows, note=remark, sortable=False)


def _savings_ms(at: SizeResult) -> list[float | None]:
    return [at.predicted_saving_ms, at.saving_ms, at.saving_error_ms]
