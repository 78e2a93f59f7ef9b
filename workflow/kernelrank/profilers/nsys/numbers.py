"""Numbers as nsys prints them in any locale: 36,121,554.5 or 36.121.554,5 or 36 121 554,5."""

import re
from collections.abc import Iterable

GROUPING = "'\u2019 \u00a0\u202f\u2009"
NUMBER = re.compile(rf"-?\d[\d.,{GROUPING}]*(?:[eE][-+]?\d+)?\s?%?")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """ "." or "," if any cell shows which one is the decimal mark. 536,871 alone does not."""
    for cell in cells:
        marks = re.findall(r"[.,]", cell)
        if not marks or not NUMBER.fullmatch(cell):
            continue
        before, _, after = cell.rstrip("% ").rpartition(marks[-1])
        if len(set(marks)) == 2:
            return str(marks[-1])
        if len(marks) > 1:
            return "," if marks[0] == "." else "."
        if len(after) != 3 or len(before) > 3 or before == "0":
            return str(marks[0])
    return None


def parse(cell: str, mark: str) -> float:
    if not NUMBER.fullmatch(cell):
        raise ValueError(cell)
    return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(mark, "."))
