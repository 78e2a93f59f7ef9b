"""The summary tables of a Trace, with the figures that `nsys stats` gives."""

from typing import Any

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.events import GRAPH, KERNEL, MEMORY, Mask, ThreadAxis, Trace
from kernelrank.analysis.traces.labels import PLAIN
from kernelrank.formats.profile import ApiRow, Graphs, KernelRow, MemoryRow, RangeRow

STATISTICS = {"count": "count", "total_ns": "sum", "median_ns": "median", "min_ns": "min", "max_ns": "max"}


def _summarise(trace: Trace, codes: Any, durations: Any, **sums: Any) -> list[dict[str, Any]]:
    """One record for each name, the longest total first. Each of `sums` is added up beside the durations."""
    if not len(codes):
        return []
    grouped = pd.Series(durations, copy=False).groupby(codes, sort=False)
    table = pd.DataFrame({column: getattr(grouped, statistic)() for column, statistic in STATISTICS.items()})
    derived = {
        "mean_ns": table["total_ns"] / table["count"],
        "share": table["total_ns"] / max(table["total_ns"].sum(), 1),
    }
    derived |= {name: np.bincount(codes, values)[table.index] for name, values in sums.items()}
    table = table.assign(name=[trace.names[code] for code in table.index], **derived)
    records: list[dict[str, Any]] = table.to_dict("records")
    return sorted(records, key=lambda record: (-record["total_ns"], record["name"]))


def _of_kind(trace: Trace, kind: int, only: Mask | None) -> Any:
    """A selector of rows: a slice where that is all of them, which copies nothing."""
    chosen = trace.op("kind") == kind if only is None else (trace.op("kind") == kind) & only
    return slice(None) if chosen.all() else chosen


def kernel_table(trace: Trace, exclusive_ns: Any, only: Mask | None = None) -> list[KernelRow]:
    """Grouped by demangled name, so that each instance of a template has its row."""
    rows = _of_kind(trace, KERNEL, only)
    records = _summarise(
        trace,
        trace.op("name")[rows],
        (trace.op("end") - trace.op("start"))[rows],
        exclusive_ns=exclusive_ns[rows],
        threads=(trace.op("amount") * trace.op("block_threads"))[rows],
    )
    return [KernelRow(**record | {"threads": record["threads"] / record["count"]}) for record in records]


def api_table(trace: Trace, waiting_ns: Any) -> list[ApiRow]:
    records = _summarise(trace, trace.call("name"), trace.call("end") - trace.call("start"), waiting_ns=waiting_ns)
    return [ApiRow(**record | {"waiting_ns": round(record["waiting_ns"])}) for record in records]


def memory_table(trace: Trace, only: Mask | None = None) -> list[MemoryRow]:
    rows = _of_kind(trace, MEMORY, only)
    durations = trace.op("end")[rows] - trace.op("start")[rows]
    records = _summarise(trace, trace.op("name")[rows], durations, bytes=trace.op("amount")[rows])
    return [MemoryRow(operation=record.pop("name"), **record | {"bytes": round(record["bytes"])}) for record in records]


def graph_totals(trace: Trace) -> Graphs:
    rows = trace.op("kind") == GRAPH
    return Graphs(int(rows.sum()), int((trace.op("end")[rows] - trace.op("start")[rows]).sum()))


def range_table(trace: Trace) -> list[RangeRow]:
    """A kernel belongs to every range around its launch call on that thread, and to each name once."""
    ranges = trace.ranges_of(PLAIN)
    if ranges.empty:
        return []
    axis = ThreadAxis(trace)
    launched = (trace.op("kind") == KERNEL) & (trace.op("call") >= 0)
    moments = axis.at(trace.call("thread"), trace.call("start"))[trace.op("call")[launched]]
    order = np.argsort(moments, kind="stable")
    moments = moments[order]
    elapsed = np.zeros(len(order) + 1, np.int64)
    np.cumsum((trace.op("end") - trace.op("start"))[launched][order], out=elapsed[1:])
    ranges = ranges.sort_values(["thread", "start"], kind="stable")
    thread = ranges["thread"].to_numpy()
    first = np.searchsorted(moments, axis.at(thread, ranges["start"].to_numpy()), "left")
    ranges = ranges.assign(last=np.searchsorted(moments, axis.at(thread, ranges["end"].to_numpy()), "right"))
    keys = ["name", "domain"]
    # A range inside another of the same name adds only the kernels that the outer one has not counted.
    ranges["last"] = ranges.groupby(keys)["last"].cummax()
    first = np.maximum(first, ranges.groupby(keys)["last"].shift(fill_value=0).to_numpy())
    last = np.maximum(first, ranges["last"].to_numpy())
    ranges = ranges.assign(
        count=1,
        kernel_count=last - first,
        kernel_ns=elapsed[last] - elapsed[first],
        total_ns=ranges["end"] - ranges["start"],
    )
    table = ranges.groupby(keys)[["count", "kernel_count", "kernel_ns", "total_ns"]].sum().reset_index()
    return [
        RangeRow(trace.names[name], trace.names[domain] if domain >= 0 else None, *figures)
        for name, domain, *figures in table.sort_values(["kernel_ns", "total_ns"], ascending=False).to_numpy().tolist()
    ]
