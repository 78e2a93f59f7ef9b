"""The tables of one profile. Rows get anchors, so that findings can link to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernelrank.formats.builds import Resources
from kernelrank.formats.profile import Evidence, KernelRow, MemoryRow, Profile
from kernelrank.render.model_tables import model_tables
from kernelrank.render.table import Cell, Row, Table, anchor, figure, whole_number, without_empty_columns
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name

# The CSV files and the summary hold every row.
MAX_ROWS = 20
DURATIONS = ["Share", "Total", "Count", "Mean", "Median", "Min", "Max"]


def evidence_anchor(owner: str, evidence: Evidence) -> str:
    return anchor(owner, evidence.table, evidence.row)


def size(value: float | None) -> str:
    return units.amount(value, "B")


def name_cell(name: str, short: str = "") -> Cell:
    short = short or short_name(name)
    return Cell(short, style="code", whole=name if short != name else "")


def _count(count: float | None, runs: int) -> Cell:
    return figure(count and count / runs, lambda n: whole_number(n) if n == int(n) else f"{n:,.1f}")


def _time(time_ns: float | None, runs: int) -> Cell:
    return figure(time_ns and time_ns / runs, units.ns)


def _durations(row: Any, runs: int) -> list[Cell]:
    times = [figure(getattr(row, f"{column}_ns"), units.ns) for column in ("mean", "median", "min", "max")]
    return [figure(row.share, units.percent), _time(row.total_ns, runs), _count(row.count, runs), *times]


def _table(title: str, header: list[str], rows: list[Row], cited: set[str]) -> Table:
    unique = list({row.anchor or index: row for index, row in enumerate(rows)}.values())
    shown = rows if len(unique) < len(rows) and not cited else unique
    shown = [row for index, row in enumerate(shown) if index < MAX_ROWS or row.anchor in cited]
    note = f"The {len(shown):,} largest of {len(rows):,} rows are shown." if len(shown) < len(rows) else ""
    return without_empty_columns(Table(header, shown, title, note))


def kernel_rows(rows: Sequence[KernelRow], short: Mapping[str, str], runs: int, owner: str = "") -> list[Row]:
    return [
        Row(
            [name_cell(row.name, short[row.name]), *_durations(row, runs)], owner and anchor(owner, "kernels", row.name)
        )
        for row in rows
    ]


def memory_rows(rows: Sequence[MemoryRow], runs: int, owner: str = "") -> list[Row]:
    def cells(row: MemoryRow) -> list[Cell]:
        rate = row.bytes / row.total_ns * 1e9 if row.bytes and row.total_ns else None
        return [
            Cell(row.operation),
            *_durations(row, runs),
            figure(row.bytes and row.bytes / runs, size),
            figure(rate, lambda r: units.amount(r, "B/s")),
        ]

    return [Row(cells(row), owner and anchor(owner, "memory", row.operation)) for row in rows]


def profile_tables(profile: Profile, owner: str = "", runs: int = 1) -> list[Table]:
    """Totals and counts are divided by `runs`, since variants are traced for different numbers of runs."""
    cited = (
        {evidence_anchor(owner, item) for finding in profile.findings for item in finding.evidence} if owner else set()
    )
    api = [
        Row(
            [Cell(row.name, style="code"), *_durations(row, runs), _time(row.waiting_ns, runs)],
            owner and anchor(owner, "api", row.name),
        )
        for row in profile.api or []
    ]
    ranges = [
        Row(
            [
                *(
                    Cell(row.name),
                    Cell(row.domain or ""),
                    _count(row.count, runs),
                    _time(row.total_ns, runs),
                ),
                *(_count(row.kernel_count, runs), _time(row.kernel_ns, runs)),
            ]
        )
        for row in profile.ranges or []
    ]
    memory_header = ["Operation", *DURATIONS, "Bytes", "Rate"]
    short = profile.short_names()
    tables = [
        *model_tables(profile, short, runs),
        _table("Kernels", ["Kernel", *DURATIONS], kernel_rows(profile.kernels or [], short, runs, owner), cited),
        _table("CUDA API calls", ["Call", *DURATIONS, "Waiting"], api, cited),
        _table("Memory operations", memory_header, memory_rows(profile.memory or [], runs, owner), cited),
        _table("NVTX ranges", ["Range", "Domain", "Count", "Host time", "Kernels", "Kernel time"], ranges, cited),
        _counters(profile, owner, cited),
        _own_counters(profile),
    ]
    for lane in profile.lanes if profile.lanes and len(profile.lanes) > 1 else []:
        where = f"of process {lane.pid} on GPU {lane.device}"
        tables.append(_table(f"Kernels {where}", ["Kernel", *DURATIONS], kernel_rows(lane.kernels, short, runs), cited))
        tables.append(_table(f"Memory operations {where}", memory_header, memory_rows(lane.memory, runs), cited))
    return [table for table in tables if table]


def _counters(profile: Profile, owner: str, cited: set[str]) -> Table:
    columns = {
        "DRAM": ("dram_throughput", units.percent),
        "L2": ("l2_throughput", units.percent),
        "Shared": ("shared_throughput", units.percent),
        "FMA pipe": ("fma_pipe", units.percent),
        "Tensor pipe": ("tensor_pipe", units.percent),
        "Sectors per load": ("load_sectors_per_request", "{:.1f}".format),
        "Sectors per store": ("store_sectors_per_request", "{:.1f}".format),
        "Sector use": ("sector_use", units.percent),
        "Occupancy": ("achieved_occupancy", units.percent),
        "L1 hits": ("l1_hit_rate", units.percent),
        "L2 hits": ("l2_hit_rate", units.percent),
        "Bank conflicts": ("bank_conflicts", whole_number),
        "DRAM read": ("dram_read_bytes", size),
        "DRAM written": ("dram_write_bytes", size),
    }
    rows = [
        Row(
            [name_cell(counters.kernel), *(figure(getattr(counters, name), show) for name, show in columns.values())],
            owner and anchor(owner, "counters", counters.kernel),
        )
        for counters in sorted(profile.counters, key=lambda counters: -counters.duration_ns)
    ]
    return _table("Hardware counters", ["Kernel", *columns], rows, cited)


def _own_counters(profile: Profile) -> Table:
    rows = [
        Row([name_cell(counters.kernel), Cell(name, style="code"), figure(value, units.number)])
        for counters in profile.counters
        for name, value in counters.own.items()
    ]
    return Table(["Kernel", "Metric", "Value"], rows, "Your metrics, in each kernel's longest launch")


def resources_table(resources: Sequence[Resources]) -> Table:
    rows = [
        Row(
            [
                name_cell(item.kernel),
                figure(item.registers, str),
                *(figure(n, size) for n in (item.shared_bytes, item.spill_bytes, item.stack_bytes)),
            ]
        )
        for item in resources
    ]
    return Table(["Kernel", "Registers", "Shared memory", "Spills", "Stack"], rows, "Compiler")


def time_split(profile: Profile, runs: int = 1) -> list[str]:
    """Sentences on where the elapsed time and the API time went."""

    def shown(time_ns: float | None) -> str:
        return units.ns(time_ns and time_ns / runs)

    def summed(total_ns: float, times: dict[str, int]) -> str:
        parts = {what: f"{shown(time)} {what}" for what, time in times.items() if time}
        if len(parts) == 1:
            return f"{shown(total_ns)}, all of it {next(iter(parts))}"
        return " = ".join(filter(None, [shown(total_ns), " + ".join(parts.values())]))

    lines = []
    lanes = profile.lanes if profile.lanes and len(profile.lanes) > 1 else []
    splits = [(f"Process {lane.pid} on GPU {lane.device}", lane.split) for lane in lanes]
    for who, split in splits or ([("Elapsed", profile.split)] if profile.split and profile.split.elapsed_ns else []):
        times = {"kernels": split.kernel_ns, "copies": split.copy_ns, "idle GPU": split.idle_ns}
        lines.append(f"{who}: {summed(split.elapsed_ns, times)}.")
    if (api := profile.api_split) and api.total_ns:
        times = {"waiting for the GPU": api.waiting_ns, "moving data": api.transfer_ns, "overhead": api.overhead_ns}
        lines.append(f"API calls: {summed(api.total_ns, times)}.")
    return lines
