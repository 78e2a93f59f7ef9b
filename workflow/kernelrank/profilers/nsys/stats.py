"""`nsys stats` tables to a Profile. They hold totals only, so there is no timeline behind it."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from kernelrank.formats.profile import ApiRow, KernelRow, MemoryRow, Profile, RangeRow
from kernelrank.profilers.nsys import numbers
from kernelrank.profilers.nsys.sqlite import api_name
from kernelrank.profilers.nsys.stats_text import NUMERIC, TextTable, find_tables
from kernelrank.support.errors import KernelrankError

NANOSECONDS = {
    "ns": 1,
    "nsec": 1,
    "us": 1e3,
    "µs": 1e3,
    "μs": 1e3,
    "usec": 1e3,
    "ms": 1e6,
    "msec": 1e6,
    "s": 1e9,
    "sec": 1e9,
}
BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
# Before sizes had a unit in their title, they were KiB.
UNTITLED_SIZE_UNIT = "kib"
PLACES = {"host": "H", "device": "D", "array": "A", "peer": "P"}
CATEGORIES = {"CUDA_KERNEL": "kernels", "MEMORY_OPER": "memory_time", "CUDA_API": "api"}
SKIPPED = {"kernels": "CUDA kernel data", "memory": "GPU memory data", "ranges": r"NV Tools Extension \(NVTX\) data"}
CUDA_CALL = re.compile(r"_*cu(da)?[A-Z]")
OS_RUNTIME = re.compile(r"osrt|OS Runtime|Operating System", re.IGNORECASE)

Record = dict[str, Any]


def read_stats(texts: dict[Path, str], run: int | None = None) -> Profile:
    """The files are parts of one capture. Where one holds several runs, `run` picks one, counting from 1."""
    chosen: dict[str, list[Record]] = {}
    profile = Profile()
    for path, text in texts.items():
        runs = _runs(path, text.replace("\u00a0", " "))  # web pages keep columns aligned with no-break spaces
        if not 1 <= (run or 1) <= len(runs):
            raise KernelrankError(f"{path}: holds {len(runs)} run(s), so there is no run {run}")
        if len(runs) > 1:
            profile.warnings.append(
                f"{path.name} holds {len(runs)} runs. This is run {run or 1}; choose another with --run."
            )
        for kind, records in runs[(run or 1) - 1].items():
            if kind in chosen and chosen[kind] and records:
                raise KernelrankError(
                    f"{path}: repeats a table of an earlier file. Give the files of one capture only."
                )
            chosen[kind] = chosen.get(kind) or records
    if "kernels" in chosen:
        profile.kernels = [KernelRow(**record) for record in _merged(chosen["kernels"])]
        if any(row.name.endswith(("…", "...")) for row in profile.kernels):
            profile.warnings.append(
                "nsys cut long kernel names in this text. Its CSV and SQLite exports keep them whole."
            )
    if "api" in chosen:
        profile.api = [ApiRow(**record) for record in _merged(chosen["api"], api_name)]
    if "memory_time" in chosen or "memory_size" in chosen:
        profile.memory = _memory(chosen.get("memory_time", []), chosen.get("memory_size", []))
    if "ranges" in chosen or "range_kernels" in chosen:
        profile.ranges = _ranges(chosen.get("ranges", []), chosen.get("range_kernels"))
    return profile


def _runs(path: Path, text: str) -> list[dict[str, list[Record]]]:
    """A table of a kind that the current run already has begins the next run."""
    runs: list[dict[str, list[Record]]] = [{}]
    tables = find_tables(text, str(path))
    for table in tables:
        if kinds := _by_kind(table, path):
            if kinds.keys() & runs[-1].keys():
                runs.append({})
            runs[-1] |= kinds
    for kind, phrase in SKIPPED.items():
        if re.search(f"SKIPPED.*does not contain {phrase}", text):
            for run in filter(None, runs):
                run.setdefault("memory_time" if kind == "memory" else kind, [])
    if not runs[0]:
        what = (
            "has no CUDA table; it needs"
            if tables or "SKIPPED" in text
            else "is no nsys trace. Give a .nsys-rep or .sqlite file, or"
        )
        raise KernelrankError(f"{path}: {what} the output of `nsys stats -r cuda_gpu_kern_sum,cuda_api_sum`.")
    return runs


def _by_kind(table: TextTable, path: Path) -> dict[str, list[Record]]:
    kind = _kind(table, path)
    if kind and table.broken:
        raise KernelrankError(
            f"{table.broken[0]}: this row is cut short, lacks its name or has a value that is no number"
        )
    if not kind or not table.rows:
        return {}
    if kind != "mixed":
        return {kind: _records(table, sizes=kind == "memory_size")}
    kinds = defaultdict(list)
    for row, record in zip(table.rows, _records(table, sizes=False), strict=True):
        if row["category"] in CATEGORIES:
            kinds[CATEGORIES[row["category"]]].append(record)
    return dict(kinds)


def _kind(table: TextTable, path: Path) -> str | None:
    if "category" in table.columns:
        return "mixed"
    if "range" in table.columns:
        return "range_kernels" if "range_count" in table.columns else "ranges" if "name" not in table.columns else None
    if "operation" in table.columns or all(row["name"].startswith("[CUDA ") for row in table.rows):
        timed = "share" in table.columns or table.units.get("total", "").lower() in NANOSECONDS
        return "memory_time" if timed else "memory_size"
    # The CUDA API and the OS runtime reports have the same columns.
    if any(CUDA_CALL.match(row["name"]) for row in table.rows) and not table.counts_instances:
        return "api"
    other_report = OS_RUNTIME.search(table.heading or path.name) or re.search(
        "openmp|mpi|syscall|vulkan", table.heading, re.I
    )
    return "kernels" if table.counts_instances and not other_report else None


def _records(table: TextTable, sizes: bool) -> list[Record]:
    # Shares come first and always have one decimal; sizes always have three, so a lone separator there is the mark.
    cells = [cell for row in table.rows for column, cell in row.items() if column in NUMERIC]
    lone = re.search(r"[.,]", table.rows[0]["total"]) if sizes else None
    mark = numbers.decimal_mark(cells) or (lone[0] if lone else "," if table.delimiter == ";" else ".")

    def value(row: dict[str, str], column: str) -> float | None:
        units = BYTES if sizes else NANOSECONDS
        titled = re.search(r"\b(?:in |\()(KiB|MiB|MB|[mun]s)\b", table.heading)
        unit = table.units.get(column) or (titled[1] if titled else UNTITLED_SIZE_UNIT if sizes else "ns")
        if unit.lower() not in units:
            raise KernelrankError(f"{table.origin}: unknown unit {unit!r}")
        return numbers.parse(row[column], mark) * units[unit.lower()] if row.get(column) else None

    records = []
    for row in table.rows:
        try:
            figures = {column: value(row, column) for column in ("total", "median", "min", "max")}
            counts = {
                column: round(numbers.parse(row[column], mark)) for column in ("count", "range_count") if column in row
            }
        except (ValueError, OverflowError):
            raise KernelrankError(f"{table.origin}: this table mixes ways of writing numbers") from None
        records.append(row | figures | counts | {"name": row.get("name") or row.get("operation") or row.get("range")})
    return records


def _merged(records: list[Record], clean: Any = str) -> list[Record]:
    """Rows whose cleaned names are equal become one. Names that nsys cut short may differ, and stay apart."""
    groups = defaultdict(list)
    for index, record in enumerate(records):
        groups[clean(record["name"]), index if record["name"].endswith(("…", "...")) else None].append(record)
    whole = sum(record["total"] for record in records) or 1
    rows = []
    for (name, _), group in groups.items():
        total, count = round(sum(record["total"] for record in group)), sum(record["count"] for record in group)
        lows, highs = ([round(r[column]) for r in group if r[column] is not None] for column in ("min", "max"))
        rows.append(
            {"name": name, "count": count, "total_ns": total, "share": total / whole, "mean_ns": total / max(count, 1)}
            | {"median_ns": group[0]["median"] if len(group) == 1 else None}
            | {"min_ns": min(lows, default=None), "max_ns": max(highs, default=None)}
        )
    return sorted(rows, key=lambda row: -row["total_ns"])


def operation_name(text: str) -> str:
    """ "[CUDA memcpy Host-to-Device]" and "[CUDA memcpy HtoD]" are both HtoD."""
    if "memset" in text.lower():
        return "memset"
    spelled = re.sub(
        r"(\w+)-to-(\w+)", lambda m: f"{PLACES.get(m[1].lower(), m[1])}to{PLACES.get(m[2].lower(), m[2])}", text
    )
    direction = re.search(r"\b[HDAP]to[HDAP]\b", spelled)
    return text if not direction else f"unified {direction[0]}" if "unified" in text.lower() else direction[0]


def _memory(times: list[Record], sizes: list[Record]) -> list[MemoryRow]:
    rows = {row.pop("name"): row for row in _merged(times, operation_name)}
    for row in _merged(sizes, operation_name):
        rows.setdefault(row["name"], {"count": row["count"]})["bytes"] = row["total_ns"]
    return [MemoryRow(operation=name, **row) for name, row in rows.items()]


def _ranges(totals: list[Record], kernels: list[Record] | None) -> list[RangeRow]:
    launched = defaultdict(list)
    for record in kernels or []:
        if record["range"]:
            launched[record["range"]].append(record)
    timed = {row["name"]: row for row in _merged(totals)}
    rows = []
    for text in {**timed, **launched}:
        domain, name = match.groups() if (match := re.fullmatch(r"([^:]*):(?!:)(.+)", text)) else (None, text)
        by_thread = defaultdict(list)
        for record in launched[text]:
            by_thread[record.get("pid"), record.get("tid")].append(record["range_count"])
        count = timed[text]["count"] if text in timed else sum(map(max, by_thread.values()))
        figures = [
            None if kernels is None else round(sum(r[key] for r in launched[text])) for key in ("count", "total")
        ]
        rows.append(RangeRow(name, domain or None, count, figures[0], figures[1], timed.get(text, {}).get("total_ns")))
    return rows
