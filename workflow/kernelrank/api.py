"""Results, traces and quick comparisons as pandas DataFrames, for notebooks and scripts."""

import dataclasses
import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kernelrank.analysis import gap
from kernelrank.config import DEFAULT_PATH
from kernelrank.formats.profile import MODEL_TABLES, TABLES, Finding, Profile
from kernelrank.formats.summary import FORMAT, Gap, Summary, TargetResult, load_summary, ranking_records
from kernelrank.profilers.reading import read_profile
from kernelrank.store import layout
from kernelrank.support.errors import KernelrankError, unknown

if TYPE_CHECKING:
    from kernelrank.models.apply import Applied

__all__ = [
    "KernelrankError",
    "Tables",
    "apply",
    "bench",
    "explain",
    "load_summary",
    "profile",
    "ranking",
    "read_trace",
    "targets",
    "times",
]

NO_ISOLATION = "in this process, with no crash isolation and no sanitizer."


@dataclasses.dataclass(frozen=True)
class Tables:
    """One profile. A table that the trace's format cannot tell is None."""

    kernels: pd.DataFrame | None
    api: pd.DataFrame | None
    memory: pd.DataFrame | None
    ranges: pd.DataFrame | None
    findings: pd.DataFrame
    warnings: list[str]
    steps: pd.DataFrame | None = None
    modules: pd.DataFrame | None = None
    operators: pd.DataFrame | None = None
    shapes: pd.DataFrame | None = None


def _frame(rows: list[Any] | None, kind: Any) -> pd.DataFrame | None:
    columns = [field.name for field in dataclasses.fields(kind)]
    return None if rows is None else pd.DataFrame([vars(row) for row in rows], columns=columns)


def _tables(content: Profile) -> Tables:
    frames = {name: _frame(getattr(content, name), kind) for name, kind in (TABLES | MODEL_TABLES).items()}
    return Tables(**frames, findings=_frame(content.findings, Finding), warnings=content.warnings)


def read_trace(*paths: str | Path, range: str | None = None, run: int | None = None) -> Tables:
    """What `kernelrank inspect` reads."""
    return _tables(read_profile([Path(path) for path in paths], range, run))


def profile(study: str, variant: str, summary: str | Path = layout.SUMMARY) -> Tables:
    """A variant's profile at its largest size."""
    content = load_summary(summary).study(study).variant(variant).profile
    if content is None:
        raise KernelrankError(f"{study}: {variant} has no profile")
    return _tables(content)


def ranking(summary: str | Path = layout.SUMMARY) -> pd.DataFrame:
    """One row for each variant, with the columns of ranking.csv."""
    return pd.DataFrame(ranking_records(load_summary(summary)))


class _Ranking(pd.DataFrame):  # type: ignore[misc]
    """Shows its main columns, and under them what a reader must know."""

    SHOWN = ("variant", "status", "rank", "final_ms", "speedup", "speedup_low", "speedup_high")

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame(self)[[column for column in self.SHOWN if column in self]]

    def __repr__(self) -> str:
        return "\n".join([self._table().to_string(index=False), *self.attrs.get("remarks", [])])

    def _repr_html_(self) -> str:
        remarks = (f"<p>{html.escape(text)}</p>" for text in self.attrs.get("remarks", []))
        return "".join([self._table().to_html(index=False), *remarks])


def bench(
    functions: Mapping[str, Callable[..., Any]],
    *args: Any,
    reference: Callable[..., Any] | None = None,
    tolerance: float | Mapping[str, Any] | None = None,
    check: Callable[..., str | None] | None = None,
    fixed: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Check and rank functions on copies of `args`. The first is the baseline, and by default the reference.

    `tolerance` and `fixed` are as in a study, and `check` as in a problem, with results as they are returned.
    They run in this process, so there is no crash isolation, no timeout and no sanitizer.
    """
    from kernelrank.engine import in_process
    from kernelrank.render import words

    result = in_process.bench(functions, args, reference, check, tolerance=tolerance, fixed=fixed)
    frame = _Ranking(ranking_records(Summary(FORMAT, {in_process.NAME: result})))
    failures = [f"{name}: {variant.message}" for name, variant in result.variants.items() if variant.status != "ok"]
    frame.attrs["remarks"] = [
        *failures,
        *words.cautions(result),
        f"Measured on {result.machine.gpu or 'the CPU'} {NO_ISOLATION}",
    ]
    return frame


def apply(
    model: Any, study: str, nearest: bool = False, config: str = DEFAULT_PATH, summary: str | Path = layout.SUMMARY
) -> "Applied":
    """Put the winners of a model study's sites into `model`. The result has `undo()` and `calls()`.

    Inputs that were never checked go to the original code, or with `nearest` to the nearest measured size.
    """
    from kernelrank.exporting.applying import reported
    from kernelrank.models.apply import Applied

    applied = Applied(model, reported(study, config, summary), nearest)
    applied.install()
    return applied


def times(summary: str | Path = layout.SUMMARY) -> pd.DataFrame:
    """One row for each variant at each size."""
    columns = ("median_ms", "samples", "speedup", "rank", "point", "roofline", "bound", "memory_bytes", "energy_j")
    return pd.DataFrame(
        {"study": study_name, "variant": name, "size": size}
        | {column: getattr(at, column) for column in columns}
        | {f"{clock}_ms": ms for clock, ms in at.clocks_ms.items()}
        | {f"{kind}_per_s": rate for kind, rate in at.rates.items()}
        for study_name, study in load_summary(summary).studies.items()
        for name, variant in study.variants.items()
        for size, at in variant.sizes.items()
    )


def targets(summary: str | Path = layout.SUMMARY) -> pd.DataFrame:
    studies = load_summary(summary).studies
    rows = [{"study": name} | vars(target) for name, study in studies.items() for target in study.targets]
    return pd.DataFrame(rows, columns=["study", *(field.name for field in dataclasses.fields(TargetResult))])


def explain(study: str, first: str, second: str, size: str | None = None, summary: str | Path = layout.SUMMARY) -> Gap:
    """Where the difference between any two variants went."""
    result = load_summary(summary).study(study)
    for name in (first, second):
        if not (variant := result.variant(name)).sizes:
            raise KernelrankError(f"{study}: {name} is {variant.status}, so it has no time to explain")
    if size is not None and size not in result.sizes:
        raise KernelrankError(f"{study}: {unknown('size', size, result.sizes)}")
    if found := gap.between(result, first, second, size):
        return found
    raise KernelrankError(f"{study}: {first} and {second} were not timed at one size on one machine")
