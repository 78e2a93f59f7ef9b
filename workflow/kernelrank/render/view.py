"""A study as the templates see it. A user's own templates get the same objects."""

import difflib
import os
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass

from kernelrank.analysis import phrases
from kernelrank.analysis.kernels.lines import place
from kernelrank.formats.profile import Finding
from kernelrank.formats.summary import Gap, StudyResult, VariantResult
from kernelrank.render import (
    headlines,
    misses,
    palette,
    profile_tables,
    searches,
    sites,
    source_tables,
    study_tables,
    words,
)
from kernelrank.render.charts import Chart
from kernelrank.render.profile_tables import evidence_anchor
from kernelrank.render.table import Table, anchor, of_text
from kernelrank.store import layout
from kernelrank.support import units

# Below this likeness, a diff is just the two files one after the other.
MIN_LIKENESS = 0.25
EVIDENCE = {"counters": "counters of {}", "kernels": "time of {}", "api": "calls of {}", "memory": "{} copies"}


@dataclass(frozen=True)
class FindingView:
    variant: "VariantView"
    finding: Finding
    fault: str  # follows the variant's name
    stake: str
    links: list[tuple[str, str]]  # text and anchor


class VariantView:
    def __init__(self, title: str, study: StudyResult, name: str, before: str | None) -> None:
        self.name, self.result = name, study.variants[name]
        self.anchor, self.colour, self.roles = (
            anchor(title, name),
            palette.colours(study)[name],
            words.roles(study, name),
        )
        result, profile = self.result, self.result.profile
        self.check = words.check(result)
        self.points = {size: at.point for size, at in result.sizes.items() if at.point}
        self.tables = [
            study_tables.measurements(result),
            *searches.tables(result),
            study_tables.points(result),
            profile_tables.resources_table(result.resources),
        ]
        runs = max(profile.iterations, 1) if profile else 1
        self.profile_tables = profile_tables.profile_tables(profile, self.anchor, runs) if profile else []
        self.profile_lines = (
            profile_tables.time_split(profile, runs) + profile.notes + profile.warnings if profile else []
        )
        where = f" at size {result.profile_size}" if len(study.sizes) > 1 else ""
        self.profile_title = f"One run under nsys{where}" + (f", as the mean of {runs}" if runs > 1 else "")
        kernels = source_tables.main_kernels(profile) if profile else []
        self.kernels = [(kernel.verdict, source_tables.listings(kernel, self.anchor)) for kernel in kernels]
        report = result.counters_report
        self.counters_link = report and urllib.parse.quote(os.path.relpath(report, layout.RESULTS))
        self.source_path = next(iter(result.about.files), "")
        self.source = study.sources.get(self.source_path, "")
        self.before, self.diff = before, _diff(study, study.variants[before], result) if before else []

    def findings(self) -> list[FindingView]:
        profile, views = self.result.profile, []
        for finding in source_tables.worded(profile) if profile else []:
            stake = "an unknown time"
            if profile and finding.at_stake_ns is not None:
                stake = (
                    "an estimated " * finding.estimate + f"{units.ns(finding.at_stake_ns / profile.iterations)} a run"
                )
                if profile.split:
                    stake += f", {units.percent(finding.at_stake_ns / profile.split.elapsed_ns)} of the traced time"
            links = [
                (EVIDENCE.get(each.table, "{}").format(phrases.kernel(each.row)), evidence_anchor(self.anchor, each))
                for each in finding.evidence
            ]
            if finding.file:
                at = source_tables.line_anchor(
                    self.anchor, source_tables.kernel_of(finding), finding.file, finding.line
                )
                links.insert(0, (place(finding.file, finding.line), at))
            views.append(FindingView(self, finding, phrases.fault(finding), stake, links))
        return views


def _diff(study: StudyResult, before: VariantResult, after: VariantResult) -> list[str]:
    paths = [next(iter(variant.about.files), "") for variant in (before, after)]
    old, new = (study.sources.get(path, "").splitlines() for path in paths)
    if not old or not new or difflib.SequenceMatcher(None, old, new).ratio() < MIN_LIKENESS:
        return []
    return list(difflib.unified_diff(old, new, paths[0], paths[1], lineterm=""))


class StudyView:
    def __init__(self, name: str, studies: Mapping[str, StudyResult], charts: list[Chart]) -> None:
        study = studies[name]
        self.name, self.result, self.charts, self.anchor = name, study, charts, anchor(name)
        self.origin, self.headline, self.why = words.origin(study), headlines.headline(study), headlines.why(study)
        self.company, self.cautions, self.notes = (
            headlines.company(study),
            words.cautions(study),
            words.shared_notes(study),
        )
        self.ranking, self.brief_ranking = (
            study_tables.ranking(name, study),
            study_tables.ranking(name, study, brief=True),
        )
        self.matrix, self.verdict, self.work = (
            study_tables.matrix(name, study),
            study_tables.verdict(study, name),
            study_tables.work(study),
        )
        self.end_to_end, self.passes = study_tables.end_to_end(name, study), study_tables.passes(name, study)
        (self.claim, self.certainty), self.misses = headlines.claim_and_certainty(study), misses.sentences(study)
        self.sizes = words.sizes(study)
        self.steps, self.steps_note = sites.tables(name, studies), sites.note(study.steps)
        self.applied, self.savings = sites.applied(name, study), sites.savings(name, study)
        self.gaps = [(gap, study_tables.gap(gap)) for gap in study.gaps]
        self.method = of_text(["Setting", "Value"], words.method(study))
        self.log_page = layout.log_page(name).as_posix()
        names = list(study.variants)
        self.variants = [
            VariantView(name, study, each, before) for before, each in zip([None, *names], names, strict=False)
        ]
        self.selected = next((view for view in self.variants if view.name == study.selected), None)
        self.failed = [view for view in self.variants if view.result.status != "ok"]
        self.findings = sorted(
            (each for view in self.variants for each in view.findings()), key=_stake_per_run, reverse=True
        )
        self.room_left = words.room_left(self.selected.result) if self.selected else []

    def causes(self, gap: Gap) -> Table:
        return study_tables.causes(gap)

    def step(self, gap: Gap) -> VariantView | None:
        """The later of two neighbours in a ladder, which has the diff of their sources."""
        pair = {gap.slower, gap.faster}
        return next((view for view in self.variants if view.diff and {view.name, view.before} == pair), None)

    def chart_path(self, chart: Chart) -> str:
        return layout.chart(self.name, chart.name).as_posix()

    @property
    def arrays(self) -> Table:
        """The inputs and outputs at each size."""
        shapes, rows = self.result.shapes, []
        for side in ("inputs", "outputs") if shapes else ():
            by_size = [{spec.name: spec for spec in getattr(each, side)} for each in shapes.values()]
            for name, spec in by_size[-1].items():
                extents = [
                    "×".join(f"{n:,}" for n in specs[name].shape) or "scalar" if name in specs else ""
                    for specs in by_size
                ]
                rows.append([name, side[:-1], spec.dtype, *extents])
        return of_text(["Array", "Role", "Type", *shapes], rows)


def _stake_per_run(view: FindingView) -> float:
    profile = view.variant.result.profile
    return (view.finding.at_stake_ns or 0) / (profile.iterations if profile else 1)
