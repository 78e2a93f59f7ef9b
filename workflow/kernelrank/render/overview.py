"""The report's first screen: one table with a row for each study, and what a stranger needs to read it."""

import dataclasses
import math
from collections.abc import Mapping

from kernelrank.analysis import phrases
from kernelrank.formats.summary import StudyResult
from kernelrank.render import headlines, palette, words
from kernelrank.render.table import Cell, Row, Table, anchor, without_empty_columns
from kernelrank.support import units

HEADER = ["Study", "Winner", "Over the baseline", "Over the best peer", "Sizes where another wins", "Verdict"]
# The bars' scale reaches at least this far, so that a page of small gains does not show them as large.
LEAST_REACH = 2.0
MAX_NAMES, MAX_SIZES = 2, 3
VERDICTS = {
    "success": "success means that all were met",
    "partial": "partial means that only some were met",
    "failed": "failed means that none was met",
    "inconclusive": "inconclusive means that the measurements cannot tell",
}
REPLAYED = "Recorded figures are replayed, since no GPU was in use."


class Overview:
    def __init__(self, studies: Mapping[str, StudyResult]) -> None:
        self._studies = studies
        speedups = [ratio for study in studies.values() for _, ratio in _margins(study) if ratio]
        self._least, self._most = min([1.0, *speedups]), max([LEAST_REACH, *speedups])
        self.origins = _origins(studies)
        models = {name: study.site_of for name, study in studies.items() if study.site_of in studies}
        rows = [
            Row(self._cells(name), folded=[Row(self._cells(site)) for site in models if models[site] == name])
            for name in studies
            if name not in models
        ]
        table = without_empty_columns(Table(HEADER, rows, sortable=False), keep=3)
        self.table = dataclasses.replace(table, note=self._key(table.header))

    def _cells(self, name: str) -> list[Cell]:
        study = self._studies[name]
        passed = sum(target.status == "pass" for target in study.targets)
        met = f"{passed} of {len(study.targets)} met"
        return [
            Cell(name, link=anchor(name), detail=_remarks(study)),
            _winner(name, study),
            *(self._speedup(study, *margin) for margin in _margins(study)),
            _other_winners(study),
            Cell(study.verdict, style=f"status {study.verdict}", detail=met),
        ]

    def _speedup(self, study: StudyResult, other: str | None, ratio: float | None) -> Cell:
        if other is None:
            return Cell("")
        if not (ratio and study.selected):
            return Cell("–", detail="it is the baseline" if other == study.selected else f"{other} is not ranked")
        tied = study.variants[other].rank == study.variants[study.selected].rank
        style, verb = ("tied", "ties with") if tied else ("ahead", "over") if ratio > 1 else ("behind", "loses to")
        start, end = sorted(math.log(each / self._least, self._most / self._least) for each in (1, ratio))
        return Cell(units.ratio(ratio), ratio, style, detail=f"{verb} {other}", bar=(start, end))

    def _key(self, header: list[str]) -> str:
        has_peers = any(variant.peer for study in self._studies.values() for variant in study.variants.values())
        verdicts = {study.verdict for study in self._studies.values()}
        told = ["The winner is the fastest correct candidate, which its study's ranking marks as selected."]
        told += ["The baseline is what the candidates set out to beat."]
        told += ["A peer is a rival, such as a library, that is ranked but cannot be selected."] * has_peers
        told += ["Bars start at 1×, on a logarithmic scale."]
        meanings = [text for verdict, text in VERDICTS.items() if verdict in verdicts]
        return " ".join([*told, f"The verdict is on the study's own targets: {'; '.join(meanings)}."])


def _margins(study: StudyResult) -> list[tuple[str | None, float | None]]:
    """The baseline and the best peer, each with the selected variant's speedup over it."""
    if study.selected is None:
        return [(None, None)] * 2
    peer = next((name for name, variant in study.in_rank_order() if variant.peer), None)
    ranked = [name for name, variant in study.variants.items() if variant.final_ms and name != study.selected]
    return [
        (other, headlines.speedup(study, study.selected, other) if other in ranked else None)
        for other in (study.baseline, peer)
    ]


def _winner(title: str, study: StudyResult) -> Cell:
    if study.selected is None:
        return Cell("none", style="faint")
    return Cell(
        study.selected,
        style="doubted" if study.doubt else "",
        link=anchor(title, study.selected),
        colour=palette.colours(study)[study.selected],
        detail="do not trust its time"
        if study.doubt
        else ""
        if study.variants[study.selected].checked
        else "unchecked",
    )


def _remarks(study: StudyResult) -> str:
    """What a reader should open the study for."""
    statuses = [variant.status for variant in study.variants.values()]
    fragile, absent = statuses.count("fragile"), statuses.count("not_measured") + statuses.count("unavailable")
    counts = {"failed": len(statuses) - statuses.count("ok") - fragile - absent, "fragile": fragile, "not run": absent}
    parts = [f"{count} {what}" for what, count in counts.items() if count]
    warnings = len(words.cautions(study))
    return ", ".join(parts + [units.count(warnings, "warning")] * bool(warnings))


def _other_winners(study: StudyResult) -> Cell:
    wins: dict[str, list[str]] = {}
    for size, choice in study.by_size.items() if len(study.sizes) > 1 else ():
        if choice.faster_peer or choice.variant != study.selected:
            wins.setdefault(f"{choice.faster_peer} (peer)" if choice.faster_peer else choice.variant, []).append(size)
    parts = [f"{name} at {phrases.listed(sizes, MAX_SIZES)}" for name, sizes in wins.items()]
    parts[MAX_NAMES:] = [f"and {units.count(len(parts) - MAX_NAMES, 'other')}"] * (len(parts) > MAX_NAMES)
    if headlines.other_clock(study):
        return Cell("; ".join(parts) or "none", detail="in GPU time; others win end to end")
    return Cell("; ".join(parts))


def _origins(studies: Mapping[str, StudyResult]) -> list[str]:
    """A line for each machine, which says whether its figures are live. Where there are several, they name studies."""
    groups: dict[str, list[str]] = {}
    for name, study in studies.items():
        groups.setdefault(words.origin(dataclasses.replace(study, date=None)), []).append(name)
    lines = []
    for origin, names in groups.items():
        kind = studies[names[0]].origin
        days = sorted(date[:10] for name in names if (date := studies[name].date) and origin.startswith(kind))
        text = origin[0].upper() + origin.replace("measured on", "measured live on", 1)[1:]
        text += f", {' to '.join(dict.fromkeys([days[0], days[-1]]))}" if days else ""
        listed = phrases.listed([name for name in names if studies[name].site_of not in names], 12)
        lines.append(f"{text}: {listed}." if len(groups) > 1 else f"{text}.")
    if any(study.origin == "recorded" for study in studies.values()):
        lines[-1] += f" {REPLAYED}"
    return lines
