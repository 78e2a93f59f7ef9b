"""The report `nsys stats -r cuda_gpu_trace` to a Trace: every kernel and copy, but none of the host's calls."""

import csv
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.events import KERNEL, MEMORY, LaneInfo, Trace
from kernelrank.profilers.nsys import numbers
from kernelrank.profilers.nsys.stats import BYTES, NANOSECONDS, operation_name
from kernelrank.profilers.nsys.stats_text import NOT_A_ROW
from kernelrank.support.errors import KernelrankError

HEADER = re.compile(r"^(?=.*\bStart\b)(?=.*\bDuration\b)(?=.*\bGrdX\b).*\bName\b.*$", re.MULTILINE | re.IGNORECASE)
COLUMNS = "Start Duration GrdX GrdY GrdZ BlkX BlkY BlkZ StcSMem Bytes SrcMemKd DstMemKd Device Strm Name"
SPELLING = {name.lower(): name for name in COLUMNS.split()}
TITLE = re.compile(r"(.*?) ?(?:\((.*)\))?")
RULE = re.compile(r"[- ]+")
NO_CALLS = "This report has none of the host's calls, so the causes of idle time are unknown. The .sqlite has them."


def read_gpu_trace(path: Path, text: str) -> Trace:
    header = HEADER.search(text)
    assert header
    separator = max(",;\t", key=header[0].count) if re.search("[,;\t]", header[0]) else " "
    lines = _cells(path, text[header.start() :].splitlines(), separator, text.count("\n", 0, header.start()) + 1)
    titles = [match for cell in next(lines)[1] if (match := TITLE.fullmatch(cell))]
    columns = [SPELLING.get(title[1].strip().lower(), title[1]) for title in titles]
    units = {column: (title[2] or "").lower() for column, title in zip(columns, titles, strict=True)}
    rows = {number: dict(zip(columns, cells, strict=False)) for number, cells in lines}
    figures = (row.get(column, "") for row in rows.values() for column in ("Start", "Duration", "Bytes", "StcSMem"))
    mark = numbers.decimal_mark(figures) or ("," if separator == ";" else ".")
    names: dict[str, int] = {}
    devices: dict[str, int] = {}
    ops = []
    for number, row in rows.items():
        try:
            ops.append(_op(row, units, mark, names) | {"lane": devices.setdefault(row.get("Device", ""), len(devices))})
        except (KeyError, ValueError, OverflowError):
            raise KernelrankError(
                f"{path}:{number}: this row is cut short, has a value that is no number, or is in an unknown unit"
            ) from None
    if not ops:
        raise KernelrankError(f"{path}: lists no kernel and no copy")
    empty = pd.DataFrame(columns=["start", "end", "name", "thread", "domain"], dtype=np.int64)
    lanes = [LaneInfo(0, index, re.sub(r" \(\d+\)$", "", name) or None) for name, index in devices.items()]
    table = pd.DataFrame(ops).sort_values("start", kind="stable", ignore_index=True)
    return Trace(table, empty, empty, list(names), np.zeros(0, np.int64), lanes, warnings=[NO_CALLS])


def _cells(path: Path, lines: list[str], mark: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """With each line's number. Aligned text has empty cells, so the rule under its titles gives the columns."""
    rule = next(filter(RULE.fullmatch, lines[1:3]), "")
    spans = [match.span() for match in re.finditer("-+", rule)]
    for number, line in enumerate(itertools.takewhile(lambda line: not NOT_A_ROW.match(line.strip()), lines), first):
        if not line.strip(' ,;\t"') or RULE.fullmatch(line):
            continue
        if mark.strip(" "):
            try:
                yield number, [cell.strip() for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True))]
            except csv.Error as error:
                raise KernelrankError(f"{path}:{number}: {error}") from None
        elif spans:
            yield number, [line[start:end].strip() for start, end in (*spans[:-1], (spans[-1][0], None))]
        else:
            raise KernelrankError(f"{path}: has lost the rule under its titles. Export it with `--format csv`.")


def _op(row: dict[str, str], units: dict[str, str], mark: str, names: dict[str, int]) -> dict[str, int | bool]:
    def amount(column: str, scales: dict[str, float], usual: str) -> int:
        return round(numbers.parse(row[column], mark) * scales[units[column] or usual])

    def product(prefix: str) -> int:
        return round(math.prod(numbers.parse(row[prefix + axis], mark) for axis in "XYZ"))

    if not row["Name"]:
        raise ValueError
    is_copy, start = row["Name"].startswith("[CUDA "), amount("Start", NANOSECONDS, "ns")
    name = operation_name(row["Name"]) if is_copy else row["Name"]
    return {
        "start": start,
        "end": start + max(amount("Duration", NANOSECONDS, "ns"), 0),
        "kind": MEMORY if is_copy else KERNEL,
        "name": names.setdefault(name, len(names)),
        "stream": round(numbers.parse(row.get("Strm") or "0", mark)),
        "call": -1,
        "amount": amount("Bytes", BYTES, "b") if is_copy else product("Grd"),
        "block_threads": 0 if is_copy else product("Blk"),
        "pageable": name in ("HtoD", "DtoH") and "Pageable" in (row.get("SrcMemKd"), row.get("DstMemKd")),
    }
