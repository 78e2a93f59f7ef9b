"""The steps of a trace, and where the time of each went."""

import re

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.activity import Spans
from kernelrank.analysis.traces.enclosing import Nest
from kernelrank.analysis.traces.events import KERNEL, MEMORY, Ints, ThreadAxis, Trace
from kernelrank.analysis.traces.labels import MODULE, PLAIN
from kernelrank.formats.profile import StepRow

PROFILER_STEP = "ProfilerStep#N"
# A range that leaves more than the rest of the work between its instances, such as "forward", is a part of a step.
MIN_COVERAGE = 0.9
# Those that follow would only swell the JSON.
MAX_STEPS = 1000


def step_table(trace: Trace) -> list[StepRow] | None:
    """A step has what any thread of its process launched meanwhile, and a row for each GPU."""
    if trace.ranges.empty or trace.ops.empty:
        return None
    axis, process = ThreadAxis(trace), np.unique(trace.threads >> 24, return_inverse=True)[1]

    def nest(ranges: pd.DataFrame) -> Nest:
        owner = process[ranges["thread"].to_numpy()]
        return Nest(ranges, axis.at(owner, ranges["start"].to_numpy()), axis.at(owner, ranges["end"].to_numpy()))

    def outermost(ranges: pd.DataFrame) -> pd.DataFrame:
        nested = nest(ranges)
        return nested.ranges[nested.parents[:-1] < 0]

    plain = trace.ranges_of(PLAIN)
    codes, distinct = pd.factorize(plain["name"])
    families, names = pd.factorize(pd.Series([re.sub(r"\d+", "N", trace.names[code]) for code in distinct]))
    plain, modules = plain.assign(family=families[codes]), outermost(trace.ranges_of(MODULE))
    moments = np.append(axis.at(process[trace.call("thread")], trace.call("start")), -1)[trace.op("call")]
    if PROFILER_STEP in names:
        steps = nest(plain[plain["family"] == names.get_loc(PROFILER_STEP)])
        return _rows(trace, steps, steps.outermost(moments, moments))
    times = trace.op("end") - trace.op("start")
    for ranges in (plain, modules.assign(family=modules["name"])):
        repeated = ranges.assign(process=process[ranges["thread"]]).duplicated(["process", "family"], keep=False)
        steps = nest(outermost(ranges[repeated]))
        rows = steps.outermost(moments, moments)
        family = steps.column("family", rows)
        if (rows >= 0).any():
            own = family == np.bincount(family[rows >= 0], times[rows >= 0] + 1).argmax()
            launched = trace.call("start")[trace.op("call")]
            among = (moments >= 0) & (launched >= launched[own].min()) & (launched <= launched[own].max())
            if np.ptp(rows[own]) and times.sum(where=own) >= MIN_COVERAGE * times.sum(where=among):
                return _rows(trace, steps, np.where(own, rows, -1))
    return None


def _rows(trace: Trace, steps: Nest, step_of: Ints) -> list[StepRow] | None:
    names, begins, finishes = (steps.ranges[column].to_numpy() for column in ("name", "start", "end"))
    used = np.flatnonzero(np.bincount(step_of + 1)[1:])
    chosen = np.flatnonzero(np.isin(step_of, used[np.argsort(begins[used], kind="stable")[:MAX_STEPS]]))
    keys = trace.op("lane")[chosen].astype(np.int64) * len(names) + step_of[chosen]
    columns, result = [trace.op(column) for column in ("start", "end", "kind")], []
    for key, rows in sorted(pd.Series(keys).groupby(keys).indices.items()):
        (lane, step), (starts, ends, kinds) = divmod(key, len(names)), (each[chosen[rows]] for each in columns)
        elapsed_ns, busy_ns = int(ends.max() - starts[0]), Spans(starts, ends).total_ns
        kernel_ns = Spans(starts[kinds != MEMORY], ends[kinds != MEMORY]).total_ns
        result.append(
            StepRow(
                name=trace.names[names[step]],
                pid=trace.lanes[lane].pid,
                device=trace.lanes[lane].device,
                host_ns=int(finishes[step] - begins[step]),
                kernel_count=int((kinds == KERNEL).sum()),
                elapsed_ns=elapsed_ns,
                kernel_ns=kernel_ns,
                copy_ns=busy_ns - kernel_ns,
                idle_ns=elapsed_ns - busy_ns,
            )
        )
    return result or None
