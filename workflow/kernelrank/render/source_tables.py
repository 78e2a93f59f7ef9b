"""A kernel's source, with what the counters say of each line."""

import dataclasses
import itertools
from collections.abc import Sequence

from kernelrank.analysis.kernels import lines
from kernelrank.formats.captures import Counters, Line
from kernelrank.formats.profile import Finding, Profile
from kernelrank.render.table import Cell, Row, Table, anchor, figure, without_empty_columns
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name

HEADER = ["Line", "Source", "Samples", "Its warps are", "Wasted sectors", "Bank conflicts", "Local sectors"]
# A kernel with less of a variant's time is shown only if a finding points into it.
SHOWN_SHARE, MAX_KERNELS = 0.05, 6
# Fewer samples than this share say nothing about a line, and more mark it.
FAINT, HOT = 0.005, 0.1
WORST_LINES, MAX_TEXT = 5, 72


def line_anchor(owner: str, kernel: str, file: str, line: int | None) -> str:
    return anchor(owner, kernel, file, str(line))


def kernel_of(finding: Finding) -> str:
    return next((item.row for item in finding.evidence if item.table == "counters"), "")


def worded(profile: Profile) -> list[Finding]:
    """Without a kernel's bank_conflicts, where its bank_conflict says the same with a line."""
    placed = {kernel_of(finding) for finding in profile.findings if finding.kind == "bank_conflict"}
    return [each for each in profile.findings if each.kind != "bank_conflicts" or kernel_of(each) not in placed]


def main_kernels(profile: Profile) -> list[Counters]:
    least_ns = SHOWN_SHARE * sum(kernel.duration_ns for kernel in profile.counters)
    cited = {kernel_of(finding) for finding in profile.findings}
    ordered = sorted(profile.counters, key=lambda kernel: -kernel.duration_ns)
    return [
        kernel
        for index, kernel in enumerate(ordered)
        if kernel.kernel in cited or (index < MAX_KERNELS and kernel.duration_ns >= least_ns)
    ]


def _row(kernel: Counters, line: Line, samples: float, owner: str) -> Row:
    share, stall = line.samples / (samples or 1), lines.main_stall([line])
    counts = (line.wasted_sectors, line.bank_conflicts, line.local_sectors)
    cells = [
        Cell(str(line.line), line.line, "number"),
        Cell(line.text, style="code text"),
        Cell(units.percent(share) if share >= FAINT else "", share, "number"),
        Cell(lines.stall_words(stall[0]) if stall and share >= FAINT else ""),
        *(
            figure(count, lambda n: units.amount(n, "").strip()) if count else Cell("", style="number")
            for count in counts
        ),
    ]
    return Row(cells, owner and line_anchor(owner, kernel.kernel, line.file, line.line), "hot" * (share >= HOT))


def _table(kernel: Counters, file: str, rows: Sequence[Row]) -> Table:
    return without_empty_columns(Table(HEADER, list(rows), f"{short_name(kernel.kernel)} in {file}", sortable=False))


def listings(kernel: Counters, owner: str) -> list[Table]:
    """One for each file, with a row of dots where lines are left out."""
    samples, tables = lines.total(kernel, lines.samples), []
    for file, group in itertools.groupby((line for line in kernel.lines if line.file), lambda line: line.file):
        rows, last = list[Row](), None
        for line in group:
            if last is not None and line.line > last + 1:
                rows.append(Row([Cell("⋮", style="number"), *(Cell("") for _ in HEADER[1:])]))
            rows.append(_row(kernel, line, samples, owner))
            last = line.line
        tables.append(_table(kernel, file, rows))
    return tables


def worst_lines(kernel: Counters) -> list[Table]:
    """Those with the most samples, and the worst of each kind of waste."""
    samples, placed = lines.total(kernel, lines.samples), [line for line in kernel.lines if line.file]
    chosen = [line for line in sorted(placed, key=lambda line: -line.samples) if line.samples > FAINT * samples]
    wastes = (lines.stray_sectors, lines.conflicts, lambda line: line.local_sectors)
    chosen = [*chosen[:WORST_LINES], *filter(None, (lines.worst(kernel, waste) for waste in wastes))]
    shown = [dataclasses.replace(line, text=line.text.strip()[:MAX_TEXT]) for line in placed if line in chosen]
    return [
        _table(kernel, file, [_row(kernel, line, samples, "") for line in group])
        for file, group in itertools.groupby(shown, lambda line: line.file)
    ]
