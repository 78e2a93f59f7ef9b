"""When the GPU was busy, when it was idle, and how long the host waited for it."""

import functools
import re
from typing import Any

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.events import API, MEMORY, Ints, Mask, Trace, merge, sort_spans
from kernelrank.formats.profile import ApiSplit, Split

SYNCHRONISE = re.compile(rf"{API}\w*Synchronize")
ALLOCATE = re.compile(rf"{API}(Malloc|MemAlloc|HostAlloc|MemHostAlloc|(Mem)?HostRegister)(?!\w*Async)")
RELEASE = re.compile(rf"{API}(Free|MemFree|(Mem)?HostUnregister)(?!\w*Async)")
BLOCKING_COPY = re.compile(rf"{API}Memcpy(?!\w*Async)")
# Calls that may not return before earlier GPU work has ended.
WAITS = re.compile("|".join(p.pattern for p in (SYNCHRONISE, ALLOCATE, RELEASE, BLOCKING_COPY)))
# A launch takes some microseconds. One that takes this long while the GPU never rests is stuck on a full queue.
STUCK_NS, STUCK_BUSY_SHARE = 50_000, 0.9
# Bounds the temporaries when overlapping kernels share out their time.
SHARING_CHUNK = 1 << 20
# Up to a quarter of the events may have been held up, as by another process on the card. Of two, neither is usual.
USUAL_QUANTILE, MIN_PEERS = 0.75, 3
# Events that nothing holds up stay within this many times their usual time.
SPREAD = 2


class Spans:
    """A set of moments, as sorted spans that do not touch."""

    def __init__(self, starts: Ints, ends: Ints) -> None:
        self.starts, self.ends = merge(starts, ends)

    @functools.cached_property
    def total_ns(self) -> int:
        return int((self.ends - self.starts).sum())

    def between(self, begin: Ints, end: Ints) -> Ints:
        """How much of each [begin, end] the set covers."""
        if not len(self.starts) or not len(begin):
            return np.zeros(len(begin), np.int64)
        through = np.cumsum(self.ends - self.starts)

        def before(moments: Ints) -> Any:
            index = np.searchsorted(self.starts, moments, "right") - 1
            return np.where(index < 0, 0, through[index] - np.maximum(self.ends[index] - moments, 0))

        covered: Ints = np.maximum(before(end) - before(begin), 0)
        return covered


def usual(times: Any, *likeness: Any) -> Any:
    """For each event, the time that most of its peers stay within. An event with too few peers keeps its own.

    Peers are equal in the first of `likeness`, such as the name, and in as many of the others as leaves enough.
    """
    result, groups, counts = np.array(times, np.float64), np.zeros(len(times), np.int64), np.zeros(0, np.int64)
    for key in likeness:
        codes, values = pd.factorize(key)
        groups, known = pd.factorize(groups * len(values) + codes)[0], len(counts)
        if len(counts := np.bincount(groups)) > known:
            limits = pd.Series(times, copy=False).groupby(groups).quantile(USUAL_QUANTILE, interpolation="lower")
            np.copyto(result, limits.to_numpy()[groups], where=(counts >= MIN_PEERS)[groups])
    return result


def steady(times: Any, *likeness: Any) -> Any:
    """The times, with a rare long one counted as a usual one."""
    limits = usual(times, *likeness)
    return np.where(times > SPREAD * limits, limits, times)


def _rows(mask: Mask | None) -> Any:
    return slice(None) if mask is None or mask.all() else mask


def busy(trace: Trace, only: Mask | None = None) -> Spans:
    return Spans(trace.op("start")[_rows(only)], trace.op("end")[_rows(only)])


def elapsed(trace: Trace, only: Mask | None = None) -> Spans:
    """From the first operation to the last; in a trace narrowed to a range, of each of its instances."""
    starts, ends = trace.op("start")[_rows(only)], trace.op("end")[_rows(only)]
    if trace.windows is None or not len(starts):
        return Spans(starts[:1], np.array([ends.max()]) if len(ends) else ends)
    windows = trace.windows[_rows(only)]
    first, last = pd.Series(starts).groupby(windows).min(), pd.Series(ends).groupby(windows).max()
    return Spans(*sort_spans(first.to_numpy(), last.to_numpy()))


def split(trace: Trace, only: Mask | None = None) -> Split:
    computing = trace.op("kind") != MEMORY
    kernel_ns = busy(trace, computing if only is None else computing & only).total_ns
    busy_ns = kernel_ns if computing.all() else busy(trace, only).total_ns
    elapsed_ns = elapsed(trace, only).total_ns
    return Split(elapsed_ns, kernel_ns, busy_ns - kernel_ns, elapsed_ns - busy_ns)


def exclusive_ns(trace: Trace, only: Mask | None = None) -> Any:
    """Each kernel's duration, with every moment divided among the kernels that run in it. They sum to kernel time."""
    chosen = trace.op("kind") != MEMORY if only is None else (trace.op("kind") != MEMORY) & only
    starts, ends = trace.op("start")[_rows(chosen)], trace.op("end")[_rows(chosen)]
    shares = (ends - starts).astype(np.float64)
    alone = starts[1:] >= np.maximum.accumulate(ends)[:-1]
    begin = 0
    while begin < len(starts) and not alone.all():
        cuts = alone[begin + SHARING_CHUNK :]
        end = begin + SHARING_CHUNK + int(cuts.argmax()) + 1 if cuts.any() else len(starts)
        shares[begin:end] = _share_out(starts[begin:end], ends[begin:end])
        begin = end
    if len(shares) == len(chosen):
        return shares
    result = np.zeros(len(chosen))
    result[chosen] = shares
    return result


def _share_out(starts: Ints, ends: Ints) -> Any:
    moments = np.concatenate([starts, ends])
    order = np.argsort(moments, kind="stable")
    running = np.cumsum(np.where(order < len(starts), np.int8(1), np.int8(-1)), dtype=np.int32)
    steps = np.diff(moments[order]) / np.maximum(running[:-1], 1)
    del moments, running
    credit = np.empty(len(order))
    credit[order[0]], credit[order[1:]] = 0.0, np.cumsum(steps, out=steps)
    return credit[len(starts) :] - credit[: len(starts)]


def call_times(trace: Trace) -> tuple[Ints, ApiSplit]:
    """How long each call waited for earlier GPU work of its process, and the split of all API time."""
    starts, ends = trace.call("start"), trace.call("end")
    copies = np.flatnonzero((trace.op("kind") == MEMORY) & (trace.op("call") >= 0))
    owners = trace.op("call")[copies]
    overlapping = trace.op("start")[copies] < ends[owners]
    copies, owners = copies[overlapping], owners[overlapping]
    waits = trace.calls_named(WAITS)
    waits[owners] = True
    candidates = np.flatnonzero(waits | (ends - starts > STUCK_NS))
    begin, until = starts[candidates], ends[candidates]
    transfer = np.zeros(len(candidates), np.int64)
    owner_rows = np.searchsorted(candidates, owners)
    np.minimum.at(until, owner_rows, trace.op("start")[copies])  # once its own copy runs, a call no longer waits
    np.add.at(transfer, owner_rows, np.minimum(trace.op("end")[copies], ends[owners]) - trace.op("start")[copies])
    waited = np.zeros(len(candidates), np.int64)
    call_process = (trace.threads >> 24)[trace.call("thread")[candidates]]
    lane_process = np.array([lane.process for lane in trace.lanes], np.int64)
    for process in np.unique(lane_process) if len(candidates) else ():
        own = call_process == process
        waited[own] = busy(trace, (lane_process == process)[trace.op("lane")]).between(begin[own], until[own])
    durations = ends[candidates] - begin
    waited[~waits[candidates] & (waited < STUCK_BUSY_SHARE * durations)] = 0
    waiting = np.zeros(len(starts), np.int64)
    waiting[candidates] = waited
    total_ns, waiting_ns = int((ends - starts).sum()), int(waited.sum())
    transfer_ns = int(np.clip(transfer, 0, durations - waited).sum())
    return waiting, ApiSplit(total_ns, waiting_ns, transfer_ns, total_ns - waiting_ns - transfer_ns)
