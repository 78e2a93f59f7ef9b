"""Cutting the tables out of `nsys stats` output: CSV files, or text pasted with anything around it."""

import csv
import re
from dataclasses import dataclass, field

from kernelrank.profilers.nsys.numbers import NUMBER

# Column titles of every version, as one name each. A unit follows in brackets.
COLUMNS = {
    "share": r"Time ?\(%\)|Time ?%",
    "range_count": r"NVTX Inst",
    "total": r"Total Time|Total|Time",
    "count": r"Instances|Num Calls|Operations|Calls|Count|Kern Inst",
    "mean": r"Average|Avg",
    "median": r"Median|Med",
    "min": r"Minimum|Min",
    "max": r"Maximum|Max",
    "deviation": r"StdDev",
    "name": r"Kernel Name|API Name|Name",
    "operation": r"Operation",
    "range": r"NVTX Range|Range",
    "category": r"Category",
    "style": r"Style",
    "pid": r"PID",
    "tid": r"TID",
    "grid": r"GridXYZ",
    "block": r"BlockXYZ",
}
TITLE = re.compile(
    "(?:"
    + "|".join(f"(?P<{name}>{pattern})" for name, pattern in COLUMNS.items())
    + r")(?![A-Za-z])(?: ?\((?P<unit>[^)]*)\))?",
    re.IGNORECASE,
)
NUMERIC = ("share", "range_count", "total", "count", "mean", "median", "min", "max", "deviation")
RULE = re.compile(r"[-=+|: \t]+")
# What nsys prints about the report that follows.
HEADING = re.compile(r"\*\* .*|.*(?:Statistics|Summary)\b.*:|(?:Processing|Running|Exporting) \[.*")
NOT_A_ROW = re.compile(r"SKIPPED|Processing \[|Running \[|Generating|\*\* ")


@dataclass
class TextTable:
    origin: str  # file and line
    heading: str
    columns: list[str]
    units: dict[str, str]
    delimiter: str | None  # None for aligned text
    counts_instances: bool  # kernel reports count instances, and API reports calls
    rows: list[dict[str, str]] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # lines that resemble a row and are none


def find_tables(text: str, path: str) -> list[TextTable]:
    tables: list[TextTable] = []
    heading, table = "", None
    for number, raw in enumerate(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).split("\n"), 1):
        line = raw.strip(" ").removeprefix("> ")
        if found := _header(line, f"{path}:{number}", heading):
            tables.append(found)
            heading, table = "", found
        elif not line.strip(',;\t"') or RULE.fullmatch(line):
            table = None if table and table.rows and not table.delimiter and not line else table
        elif table and not NOT_A_ROW.match(line) and (row := _row(line, table)):
            table.rows.append(row)
        elif HEADING.fullmatch(line) or NOT_A_ROW.match(line):
            heading, table = line, None
        elif table and _resembles_a_row(line, table):
            table.broken.append(f"{path}:{number}")
    return tables


def _header(line: str, origin: str, heading: str) -> TextTable | None:
    if len(line) > 1000:
        return None
    titles = list(TITLE.finditer(line))
    columns = [next(name for name in COLUMNS if title[name]) for title in titles]
    between = TITLE.sub("", line).replace('"', "")
    if len(columns) < 3:
        return None
    units = {column: title["unit"] for column, title in zip(columns, titles, strict=True) if title["unit"]}
    delimiter = next((mark for mark in ",;\t" if between.count(mark) >= len(columns) - 1), None)
    if delimiter:  # a spreadsheet may have added columns of its own
        cells = [TITLE.fullmatch(cell.strip()) for cell in next(csv.reader([line], delimiter=delimiter))]
        columns = [next(name for name in COLUMNS if cell[name]) if cell else "" for cell in cells]
    elif between.strip(" |\t"):
        return None
    if not ({"total", "count"} <= set(columns) and {"name", "operation", "range"} & set(columns)):
        return None
    return TextTable(origin, heading, columns, units, delimiter, "calls" not in line.lower())


def _cells(line: str, table: TextTable) -> list[str]:
    if table.delimiter:
        try:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=table.delimiter, skipinitialspace=True))]
        except csv.Error:
            return []
    if line.startswith("|"):
        return [cell.strip() for cell in line.strip("|").split("|", len(table.columns) - 1)]
    cells = re.split(r"[ \t]{2,}|\t", line, maxsplit=len(table.columns) - 1)
    if table.columns[0] == "range" and len(cells) == len(table.columns) - 2:  # a kernel outside every range
        return ["", "", *cells]
    # Chat programs and web pages squeeze the spaces between columns.
    return cells if len(cells) == len(table.columns) else line.split(None, len(table.columns) - 1)


def _row(line: str, table: TextTable) -> dict[str, str] | None:
    cells, named = _cells(line, table), [index for index, column in enumerate(table.columns) if column]
    if len(cells) <= named[-1]:
        return None
    if table.delimiter == "," and any(cells[len(table.columns) :]):  # old versions left commas in names unquoted
        cells[len(table.columns) - 1 :] = [", ".join(cells[len(table.columns) - 1 :])]
    row = {column: cell.strip() for column, cell in zip(table.columns, cells, strict=False) if column}
    numbers = [cell for column, cell in row.items() if column in NUMERIC and (cell or column in ("total", "count"))]
    return row if all(map(NUMBER.fullmatch, numbers)) and row[table.columns[named[-1]]] else None


def _resembles_a_row(line: str, table: TextTable) -> bool:
    """Skipping a damaged row would leave its time out unseen. A program's output and a line of sums may be skipped."""
    cells = _cells(line, table)
    row = {column: cell for column, cell in zip(table.columns, cells, strict=False) if column}
    figures = sum(bool(NUMBER.fullmatch(cell)) for column, cell in row.items() if column in NUMERIC)
    named = any(row.get(column) for column in ("name", "operation", "range"))
    begins_with_a_number = bool(cells and NUMBER.fullmatch(cells[0]))
    return begins_with_a_number or (named and 2 * figures >= sum(column in NUMERIC for column in table.columns))
