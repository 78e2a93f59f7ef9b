"""A suite as the templates and the terminal see it."""

from collections.abc import Mapping

from kernelrank.analysis import suite as scoring
from kernelrank.formats.measurements import BROKEN_PROBLEM, DISAGREEMENT
from kernelrank.formats.summary import Score, StudyResult, SuiteResult
from kernelrank.render import study_tables, words
from kernelrank.render.table import Cell, Row, Table, anchor, figure, without_empty_columns
from kernelrank.store import layout
from kernelrank.support import units

# The studies of a larger suite get a page each, with no charts, so that the report is quick to make and to open.
MAX_ON_PAGE = 8
MAX_REMARK_CHARACTERS = 160


class SuiteView:
    def __init__(self, name: str, suite: SuiteResult, studies: Mapping[str, StudyResult]) -> None:
        self.name, self.result, self.has_own_pages = name, suite, len(suite.studies) > MAX_ON_PAGE
        self._studies = {each: studies[each] for each in suite.studies}
        timed = [study for study in self._studies.values() if any(v.sizes for v in study.variants.values())]
        self.origin = words.origin((timed or list(self._studies.values()))[0])

    @property
    def scores(self) -> Table:
        def row(name: str, score: Score) -> Row:
            listed = (score.right, score.right_by_suite, score.fast_1, score.fast_2)
            shares = [figure(share, units.percent) for share in listed]
            counts = [figure(count or None, str) for count in (score.fell_back, score.disputed)]
            return Row([Cell(name), *shares, figure(score.geometric_mean, units.ratio, style="strong"), *counts])

        named = self.result.variants
        rows = [row(name, score) for name, score in named.items()]
        rows[:0] = [] if self.result.best in named.values() else [row("the best solution", self.result.best)]
        header = [
            "Variant",
            "Right",
            "By the suite's rule",
            "Faster (fast_1)",
            "2× faster (fast_2)",
            "Geometric mean",
            "Fell back",
            "Verdicts differ",
        ]
        note = (
            f"Shares are of all {len(self._studies)} problems. A fragile solution is right only by the suite's rule. "
            "A tie with the baseline is not faster. "
            "The mean is of the speedups of the right solutions."
        )
        return without_empty_columns(Table(header, rows, note=note), keep=6)

    def _link(self, name: str) -> Cell:
        return (
            Cell(name, page=layout.study_page(name).as_posix()) if self.has_own_pages else Cell(name, link=anchor(name))
        )

    @property
    def problems(self) -> Table:
        rows = []
        for name, study in self._studies.items():
            best = next(iter(scoring.solutions(study)), study.baseline)
            variant, baseline = study.variants[best], study.variants[study.baseline]
            tied = best != study.baseline and variant.rank and variant.rank == baseline.rank
            cells = [self._link(name), Cell(best), study_tables.status_cell(variant.status)]
            cells += [figure(baseline.final_ms, units.ms), figure(variant.final_ms, units.ms)]
            rows.append(
                Row(
                    [
                        *cells,
                        figure(variant.speedup, units.ratio, "tie" if tied else "", "strong"),
                        _remark(study, best),
                    ]
                )
            )
        return Table(["Problem", "Best solution", "Status", "Baseline", "Time", "Speedup", "Remark"], rows)

    @property
    def verdict(self) -> Table:
        rows = [
            Row(
                [
                    self._link(name),
                    Cell(t.metric),
                    Cell(t.target),
                    study_tables.actual(t),
                    study_tables.status_cell(t.status),
                ]
            )
            for name, study in self._studies.items()
            for t in study.targets
        ]
        return Table(["Problem", "Metric", "Target", "Actual", "Status"], rows)


def _remark(study: StudyResult, best: str) -> Cell:
    variant = study.variants[best]
    disputed = [name for name, each in study.variants.items() if scoring.is_disputed(each)]
    broken = [each.message for each in study.variants.values() if each.message.startswith(BROKEN_PROBLEM)]
    parts = [f"{DISAGREEMENT.rstrip(':')} on {', '.join(disputed)}."] * bool(disputed) + [
        "It fell back to torch."
    ] * variant.fell_back
    parts += [f"Do not trust its time: {study.doubt}."] * bool(study.doubt)
    parts += broken[:1] or [variant.message or "It has no solution." * (best == study.baseline)]
    whole = " ".join(" ".join(parts).split())
    return (
        Cell(whole) if len(whole) <= MAX_REMARK_CHARACTERS else Cell(f"{whole[:MAX_REMARK_CHARACTERS]}…", whole=whole)
    )
