"""One iteration of a trace, as the bars of a picture."""

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.events import MEMORY, Trace
from kernelrank.analysis.traces.labels import PLAIN
from kernelrank.formats.profile import Span

# More bars than this cannot be told apart on a page.
MAX_OPS, MAX_RANGES, MAX_DEPTH = 240, 40, 3


def one_iteration(trace: Trace) -> list[Span]:
    """The middle instance of the range that the trace is narrowed to, else of its weightiest repeated range."""
    if trace.ops.empty:
        return []
    if trace.windows is not None and trace.window_spans is not None:
        window = trace.windows[len(trace.windows) // 2]
        begin, end = trace.window_spans[window]
        rows = np.flatnonzero(trace.windows == window)
    else:
        begin, end = _repeated_range(trace) or (0, -1)
        launched = (trace.call("start") >= begin) & (trace.call("start") <= end)
        rows = np.flatnonzero(trace.ops_whose_call(launched))
        if not len(rows):
            first = max(0, (len(trace.ops) - MAX_OPS) // 2)
            rows = np.arange(first, min(first + MAX_OPS, len(trace.ops)))
            begin, end = trace.op("start")[first], trace.op("end")[rows].max()
    ops = trace.ops.iloc[rows[:MAX_OPS]]
    if len(rows) > MAX_OPS:
        end = min(end, ops["end"].max())
    ranges = trace.ranges[(trace.ranges["start"] >= begin) & (trace.ranges["start"] <= end)]
    return _range_spans(trace, ranges, int(begin), int(end)) + [
        Span(
            f"stream {op.stream}" if len(trace.lanes) == 1 else f"GPU {trace.lanes[op.lane].device} stream {op.stream}",
            "copy" if op.kind == MEMORY else "kernel",
            trace.names[op.name],
            int(op.start - begin),
            int(op.end - begin),
        )
        for op in ops.itertuples()
    ]


def _repeated_range(trace: Trace) -> tuple[int, int] | None:
    ranges = trace.ranges_of(PLAIN)
    totals = (ranges["end"] - ranges["start"]).groupby(ranges["name"]).agg(["sum", "count"])
    totals = totals[totals["count"] > 1]
    if totals.empty:
        return None
    instances = ranges[ranges["name"] == totals["sum"].idxmax()]
    middle = instances.iloc[len(instances) // 2]
    return int(middle["start"]), int(middle["end"])


def _range_spans(trace: Trace, ranges: pd.DataFrame, begin: int, end: int) -> list[Span]:
    spans: list[Span] = []
    open_until: list[int] = []
    for item in ranges.head(100 * MAX_RANGES).sort_values(["start", "end"], ascending=[True, False]).itertuples():
        open_until = [moment for moment in open_until if moment > item.start]
        if len(open_until) < MAX_DEPTH and len(spans) < MAX_RANGES:
            track = f"NVTX {len(open_until) + 1}"
            spans.append(Span(track, "range", trace.names[item.name], item.start - begin, min(item.end, end) - begin))
        open_until.append(item.end)
    return spans
