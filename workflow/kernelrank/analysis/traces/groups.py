"""A model's GPU time by the operator, shapes and module that launched it. Copies and memsets count too."""

from typing import Any

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.enclosing import Nest
from kernelrank.analysis.traces.events import GRAPH_LAUNCH, Ints, ThreadAxis, Trace
from kernelrank.analysis.traces.labels import MODULE, OPERATOR, module_family
from kernelrank.formats.profile import ModuleRow, OperatorRow

# Why an operation may have no operator or module. A trace begins with work that was launched before it.
STRAYS = ("(launch not traced)", "(in a CUDA graph)", "(outside any {})")


class Launches:
    """The GPU operations of a trace, with the spans of their calls on the axis of its threads."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.axis = trace, ThreadAxis(trace)
        self.starts, self.ends = (np.append(each, -1)[trace.op("call")] for each in self.spans(trace.calls))
        self.times = trace.op("end") - trace.op("start")
        self.all_ns = max(int(self.times.sum()), 1)
        in_graph = trace.ops_whose_call(trace.calls_named(GRAPH_LAUNCH))
        self.stray = np.select([trace.op("call") < 0, in_graph], [0, 1], 2)  # indexes STRAYS

    def spans(self, table: pd.DataFrame) -> tuple[Ints, Ints]:
        thread = table["thread"].to_numpy()
        return self.axis.at(thread, table["start"].to_numpy()), self.axis.at(thread, table["end"].to_numpy())

    def nest(self, ranges: pd.DataFrame) -> Nest:
        return Nest(ranges, *self.spans(ranges))


def operator_tables(trace: Trace) -> tuple[list[OperatorRow] | None, list[OperatorRow] | None]:
    """By operator, and by operator and shapes. An operation belongs to the innermost operator around its call."""
    ranges = trace.ranges_of(OPERATOR)
    if ranges.empty or trace.ops.empty:
        return None, None
    launches = Launches(trace)
    operators = launches.nest(ranges)
    rows = operators.innermost(launches.starts, launches.ends)
    # Indexes from the end of this list stand for the work of no operator.
    names = [*trace.names, *(text.format("operator") for text in STRAYS)]
    work = pd.DataFrame(
        {
            "name": np.where(rows < 0, launches.stray - len(STRAYS), operators.column("name", rows)),
            "shape": operators.column("shape", rows),
            "range": rows,
            "kernel": trace.op("name"),
            "time": launches.times,
        }
    )

    def table(part: pd.DataFrame, keys: list[str]) -> list[OperatorRow]:
        sums = part.groupby(keys).agg(calls=("range", "nunique"), count=("time", "size"), total_ns=("time", "sum"))
        by_kernel = part.groupby([*keys, "kernel"])["time"].sum().sort_values(kind="stable").reset_index()
        sums["kernel"] = by_kernel.groupby(keys)["kernel"].last()
        return [
            OperatorRow(
                name=names[row["name"]],
                shape=names[row["shape"]] if "shape" in row else None,
                calls=row["calls"] if row["name"] >= 0 else None,
                count=row["count"],
                total_ns=row["total_ns"],
                share=row["total_ns"] / launches.all_ns,
                kernel=names[row["kernel"]],
            )
            for row in sums.sort_values("total_ns", ascending=False, kind="stable").reset_index().to_dict("records")
        ]

    return table(work, ["name"]), table(work[work["shape"] >= 0], ["name", "shape"]) or None


def module_table(trace: Trace) -> list[ModuleRow] | None:
    """An operation counts once for each kind of module around it, and as the innermost one's own."""
    ranges = trace.ranges_of(MODULE)
    if ranges.empty or trace.ops.empty:
        return None
    launches = Launches(trace)
    codes, distinct = pd.factorize(ranges["name"])
    families, names = pd.factorize(pd.Series([module_family(trace.names[code]) for code in distinct]))
    modules = launches.nest(ranges.assign(family=families[codes]))
    rows = modules.innermost(launches.starts, launches.ends)
    forward, backward = _forward_moments(launches)
    rows = np.where(backward & (rows < 0), modules.innermost(forward, forward), rows)

    def sums(chosen: Any, groups: Ints) -> Ints:
        weights = (None, launches.times[chosen], (launches.times * backward)[chosen])
        return np.array([np.bincount(groups, each, len(names)) for each in weights], np.int64)

    ops = np.flatnonzero(rows >= 0)
    own_ns, totals = sums(ops, modules.column("family", rows[ops]))[1], np.zeros((3, len(names)), np.int64)
    around, inner = rows[ops], np.zeros((0, len(ops)), np.int64)
    while len(ops):
        family = modules.column("family", around)
        first = (inner != family).all(axis=0)
        totals += sums(ops[first], family[first])
        further = modules.parents[around] >= 0
        ops, around, inner = ops[further], modules.parents[around][further], np.vstack([inner, family])[:, further]
    figures = zip(names, np.bincount(families[codes]).tolist(), *totals.tolist(), own_ns.tolist(), strict=True)
    found: list[tuple[Any, ...]] = list(figures)
    for index, text in enumerate(STRAYS):
        chosen = (rows < 0) & (launches.stray == index)
        total_ns, backward_ns = int(launches.times[chosen].sum()), int(launches.times[chosen & backward].sum())
        found.append((text.format("module"), None, int(chosen.sum()), total_ns, backward_ns, total_ns))
    return [
        ModuleRow(name, calls, count, total_ns, total_ns / launches.all_ns, self_ns, backward_ns)
        for name, calls, count, total_ns, backward_ns, self_ns in sorted(found, key=lambda row: (-row[3], row[5]))
        if count
    ]


def _forward_moments(launches: Launches) -> tuple[Ints, Any]:
    """When the forward operator began whose backward pass launched each operation, or -1; and which are backward."""
    trace = launches.trace
    operators = trace.ranges_of(OPERATOR)
    operators = operators.assign(process=(trace.threads >> 24)[operators["thread"]])
    codes = [code for code in operators["name"].unique() if _is_backward(trace.names[code])]
    passes = launches.nest(operators[operators["name"].isin(codes)])
    # What a checkpoint computes again during the backward pass is numbered by another thread's count.
    starts, ends = launches.spans(operators)
    forward = operators.assign(moment=starts)[(operators["sequence"] >= 0) & (passes.outermost(starts, ends) < 0)]
    keys = ["process", "sequence"]
    # Operators that autograd does not record have the number of the next one that it does.
    moments = forward.sort_values("start").groupby(keys)["moment"].last()
    of_pass = moments.reindex(pd.MultiIndex.from_frame(passes.ranges[keys]), fill_value=-1).to_numpy(np.int64)
    rows = passes.outermost(launches.starts, launches.ends)
    return np.append(of_pass, -1)[rows], rows >= 0


def _is_backward(name: str) -> bool:
    return name.startswith("autograd::engine::evaluate_function") or name.rstrip("0123456789").endswith("Backward")
