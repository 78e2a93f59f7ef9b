"""A trace as three tables of events, whatever wrote it."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

Ints = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

# Kinds of GPU operation.
KERNEL, MEMORY, GRAPH = range(3)

# How the names of calls begin. torch's traces of AMD's GPUs have HIP's.
API = "(?:cu|cuda|hip)"
KERNEL_LAUNCH = re.compile(rf"{API}(Ext)?(Module)?Launch(Kernel|CooperativeKernel|Grid|$|_pt)")
GRAPH_LAUNCH = re.compile(rf"{API}GraphLaunch")
PLACES = {"host": "H", "device": "D", "array": "A", "peer": "P"}


@dataclass(frozen=True)
class LaneInfo:
    """One process on one GPU."""

    process: int
    device: int
    gpu: str | None = None
    multiprocessors: int | None = None
    compute_major: int | None = None

    @property
    def pid(self) -> int:
        return self.process & 0xFFFFFF


@dataclass
class Trace:
    """Names are indexes into `names`, threads into `threads`, and lanes into `lanes`.

    ops:    start, end, kind, name, lane, stream, call (a row of `calls`, or -1), amount (blocks or bytes),
            block_threads, pageable; sorted by start
    calls:  start, end, name, thread
    ranges: start, end, name, domain (-1 for the default one), thread, and of a Label: role, shape (-1 for none),
            sequence
    """

    ops: pd.DataFrame
    calls: pd.DataFrame
    ranges: pd.DataFrame
    names: list[str]
    threads: Ints  # nsys's globalTid, whose upper bits are the process
    lanes: list[LaneInfo]
    version: str | None = None
    windows: Ints | None = None  # once narrowed to a range: which of its instances launched each op
    window_spans: Ints | None = None  # and the start and end of each instance
    warnings: list[str] = field(default_factory=list)

    def op(self, column: str) -> Any:
        return self.ops[column].to_numpy()

    def call(self, column: str) -> Any:
        return self.calls[column].to_numpy()

    def calls_named(self, pattern: re.Pattern[str]) -> Mask:
        codes, matches = self.call("name"), np.zeros(len(self.names), bool)
        present = np.flatnonzero(np.bincount(codes))
        matches[present] = [bool(pattern.match(self.names[code])) for code in present]
        result: Mask = matches[codes]
        return result

    def ops_whose_call(self, calls: Mask) -> Mask:
        result: Mask = np.append(calls, False)[self.op("call")]
        return result

    def ranges_of(self, role: int) -> pd.DataFrame:
        return self.ranges[self.ranges["role"].to_numpy() == role]

    def range_names(self) -> list[str]:
        return [self.names[code] for code in self.ranges.sort_values("role", kind="stable")["name"].unique()]

    def ranges_named(self, name: str, domain: str | None = None) -> pd.DataFrame:
        """Without `domain`, `name` may also be written as nsys prints it: "domain:name"."""
        named = self.ranges[self.ranges["name"].to_numpy() == self._codes.get(name, -1)]
        if domain:
            return named[named["domain"].to_numpy() == self._codes.get(domain, -2)]
        if named.empty and ":" in name:
            domain, _, name = name.partition(":")
            return self.ranges_named(name, domain or None)
        return named

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    def within(self, chosen: pd.DataFrame, any_thread: bool = False) -> "Trace":
        """Only what was launched inside these ranges, on their own threads or else anywhere in their processes."""
        owners = np.unique(self.threads >> 24, return_inverse=True)[1] if any_thread else np.arange(len(self.threads))
        axis = ThreadAxis(self)
        thread = owners[chosen["thread"].to_numpy()]
        starts, ends = merge(
            *sort_spans(axis.at(thread, chosen["start"].to_numpy()), axis.at(thread, chosen["end"].to_numpy()))
        )

        def window_of(table: pd.DataFrame, column: str) -> Ints:
            moments = axis.at(owners[table["thread"].to_numpy()], table[column].to_numpy())
            index = np.searchsorted(starts, moments, "right") - 1
            return np.where((index >= 0) & (moments <= ends[index]), index, -1)

        call_window = window_of(self.calls, "start")
        kept_calls = call_window >= 0
        kept_ops = self.ops_whose_call(kept_calls)
        old_rows = self.op("call")[kept_ops]
        first, last = window_of(self.ranges, "start"), window_of(self.ranges, "end")
        return dataclasses.replace(
            self,
            ops=self.ops[kept_ops].assign(call=(np.cumsum(kept_calls) - 1)[old_rows]).reset_index(drop=True),
            calls=self.calls[kept_calls].reset_index(drop=True),
            ranges=self.ranges[(first >= 0) & (first == last)].reset_index(drop=True),
            windows=call_window[old_rows],
            window_spans=np.stack([axis.time(starts), axis.time(ends)], axis=1),
            warnings=list(self.warnings),
        )


def trace_of(ops: Sequence[Any], lanes: list[LaneInfo], calls: Sequence[Any] = (), ranges: Sequence[Any] = ()) -> Trace:
    """Of one process, from a dict for each event. Names and shapes are text there, and a thread is any hashable."""
    names: dict[str, int] = {}
    threads: dict[Any, int] = {}

    def table(events: Sequence[Any], *columns: str) -> pd.DataFrame:
        frame = pd.DataFrame(events, columns=["start", "end", "name", *columns])
        for column, codes in (("name", names), ("shape", names), ("thread", threads)):
            if column in frame:
                frame[column] = [codes.setdefault(value, len(codes)) for value in frame[column].tolist()]
        if "shape" in frame:
            frame["shape"] = frame["shape"].replace(names.get("", -1), -1)
        return frame.astype(np.int64)

    gpu = table(ops, "kind", "lane", "stream", "call", "amount", "block_threads", "pageable").astype({"pageable": bool})
    host = table(calls, "thread"), table(ranges, "thread", "role", "shape", "sequence").assign(domain=-1)
    gpu = gpu.sort_values("start", kind="stable", ignore_index=True)
    return Trace(gpu, *host, list(names), (lanes[0].process << 24) + np.arange(len(threads)), lanes)


def operation_name(text: str) -> str:
    """ "[CUDA memcpy Host-to-Device]" and "Memcpy HtoD (Pinned -> Device)" are both HtoD."""
    if "memset" in text.lower():
        return "memset"
    spelled = re.sub(
        r"(\w+)-to-(\w+)", lambda m: f"{PLACES.get(m[1].lower(), m[1])}to{PLACES.get(m[2].lower(), m[2])}", text
    )
    direction = re.search(r"\b[HDAP]to[HDAP]\b", spelled)
    return text if not direction else f"unified {direction[0]}" if "unified" in text.lower() else direction[0]


class ThreadAxis:
    """Lays threads end to end on one axis, so that one search finds a moment on a given thread."""

    def __init__(self, trace: Trace) -> None:
        tables = [table for table in (trace.calls, trace.ranges) if len(table)]
        self._origin = min((int(table["start"].min()) for table in tables), default=0)
        self.stride = max((int(table["end"].max()) for table in tables), default=0) - self._origin + 2

    def at(self, thread: Any, time: Any) -> Ints:
        moments: Ints = np.multiply(thread, self.stride, dtype=np.int64)
        moments += time
        moments -= self._origin
        return moments

    def time(self, moments: Ints) -> Ints:
        return moments % self.stride + self._origin


def sort_spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    order = np.argsort(starts, kind="stable")
    return starts[order], ends[order]


def merge(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The union of spans that are sorted by start."""
    if not len(starts):
        return starts, ends
    reach = np.maximum.accumulate(ends)
    breaks = starts[1:] > reach[:-1]
    return starts[np.append(True, breaks)], reach[np.append(breaks, True)]
