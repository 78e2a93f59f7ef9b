"""A table as plain text cells, which each kind of page escapes in its own way."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None  # what it sorts by
    style: str = ""
    whole: str = ""  # the long form of a shortened name
    link: str = ""  # an anchor
    colour: str = ""
    detail: str = ""  # shown smaller, after the text
    page: str = ""  # a link to another page
    bar: tuple[float, float] | None = None  # where it starts and ends, as shares of the room for it


@dataclass(frozen=True)
class Row:
    cells: list[Cell]
    anchor: str = ""
    style: str = ""
    folded: list["Row"] = field(default_factory=list)  # shown under it on request


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[Row] = field(default_factory=list)
    title: str = ""
    note: str = ""
    sortable: bool = True

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def numeric(self) -> list[bool]:
        return [
            any(row.cells[index].style.startswith("number") for row in self.rows) for index in range(len(self.header))
        ]


def anchor(*parts: str) -> str:
    return "a" + hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:10]


def figure(value: Any, show: Callable[[Any], str], detail: str = "", style: str = "") -> Cell:
    return Cell("–" if value is None else show(value), value, f"number {style}".strip(), detail=detail)


def whole_number(value: float) -> str:
    return f"{value:,.0f}"


def without_empty_columns(table: Table, keep: int = 1) -> Table:
    """Drop the columns after the first `keep` that have nothing to show."""
    every = [each for row in table.rows for each in (row, *row.folded)]
    kept = [i for i in range(len(table.header)) if i < keep or any(row.cells[i].text not in ("–", "") for row in every)]

    def narrowed(row: Row) -> Row:
        return Row([row.cells[index] for index in kept], row.anchor, row.style, [*map(narrowed, row.folded)])

    rows = [*map(narrowed, table.rows)]
    return Table([table.header[index] for index in kept], rows, table.title, table.note, table.sortable)


def of_text(header: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> Table:
    return Table(list(header), [Row([Cell(text) for text in row]) for row in rows], title, sortable=False)
