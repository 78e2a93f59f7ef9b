"""What a timeline shows to be wasted. Each idle gap is given to one cause, so the stakes do not overlap.

A launch, a copy or a pause that takes far longer than its peers was held up by something else, and counts like them.
"""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelrank.analysis import phrases
from kernelrank.analysis.traces import activity
from kernelrank.analysis.traces.activity import ALLOCATE, BLOCKING_COPY, RELEASE, SYNCHRONISE, Spans, steady, usual
from kernelrank.analysis.traces.events import GRAPH, GRAPH_LAUNCH, KERNEL, MEMORY, Ints, Mask, Trace, sort_spans
from kernelrank.formats.profile import Evidence, Finding
from kernelrank.support import units

# Less than this share of the elapsed time is not worth the reader's attention.
MIN_SHARE = 0.05
# Set-up and tear-down happen once or twice; what sits between this many launches is in a loop.
MIN_REPEATS = 4
# A launch costs the host 3 to 30 µs, the upper end from Python. Only kernels about that short can starve on it.
SHORT_KERNEL_NS = 50_000
MIN_SHORT_KERNELS = 20
# A kernel that starts this soon after its launch call was not waiting in a queue.
PROMPT_NS = 30_000
# A longer pause is the host doing something other than launching.
MAX_LAUNCH_GAP_NS = 200_000
# Even in a graph, the least of kernels takes a few microseconds, so much of one this short is that fixed cost.
SHORT_GRAPH_KERNEL_NS = 10_000
# In one launch of a graph. Fewer are a handful of operators, which the kernel table shows well enough.
MIN_SHORT_GRAPH_KERNELS = 100
# Below this, a transfer's time is latency, which pinning does not cure.
LARGE_COPY_BYTES = 1 << 20
# Pinned rates of PCIe 4 and 3 with 16 lanes, for traces that have no pinned copy of their own to go by.
PINNED_RATE_SINCE_AMPERE, PINNED_RATE_BEFORE = 25e9, 12e9
# Libraries pick grids a little below the number of multiprocessors on purpose.
SMALL_GRID_SHARE = 0.5
ALONE_SHARE = 0.9
# These occupy few multiprocessors by design, while they wait for other GPUs.
COMMUNICATION = ("nccl", "nvshmem")
# The findings whose stake is the host's time, and what each says without a figure.
OF_THE_HOST = {
    "allocation_in_loop": "Memory is allocated and released between launches.",
    "blocking_copy": "Synchronous copies between launches leave the GPU idle.",
    "launch_bound": "The GPU idles between short kernels while the host launches them.",
    "sync_in_loop": "The host repeatedly waits for the GPU to run dry, which then idles.",
}
ONLY_IN_PART = "The trace shows more of this than the whole time has room for, so the stake is only the part that fits."


class LaneView:
    """One process on one GPU, with the idle gaps that no finding has claimed yet."""

    def __init__(self, trace: Trace, lane: int, waiting_ns: Ints, exclusive_ns: Any) -> None:
        self.trace, self.info, self.waiting_ns = trace, trace.lanes[lane], waiting_ns
        only = None if len(trace.lanes) == 1 else trace.op("lane") == lane
        self._rows = slice(None) if only is None else only
        self.exclusive_ns = exclusive_ns[self._rows]
        self.own_calls: Mask = (trace.threads >> 24 == self.info.process)[trace.call("thread")]
        self.starts, self.ends, self.kinds = self.op("start"), self.op("end"), self.op("kind")
        windows = activity.elapsed(trace, only)
        self.elapsed_ns = windows.total_ns
        durations = self.ends - self.starts
        # An operation's own time: without what it shares with others, and without having been held up.
        self.own_ns = np.minimum(self.exclusive_ns, steady(durations, self.op("name"), self.op("amount")))
        self.notable_ns = MIN_SHARE * (self.elapsed_ns - self.exclusive_ns.sum() + self.own_ns.sum())
        # idle[i] is the gap before operation i.
        self.idle = np.zeros(len(self.starts), np.int64)
        np.subtract(self.starts[1:], np.maximum.accumulate(self.ends)[:-1], out=self.idle[1:])
        np.maximum(self.idle, 0, out=self.idle)
        self.idle[np.searchsorted(self.starts, windows.starts)] = 0

    def op(self, column: str) -> Any:
        return self.trace.op(column)[self._rows]

    def whose_call(self, calls: Mask) -> Mask:
        result: Mask = self.trace.ops_whose_call(calls)[self._rows]
        return result

    def calls(self, pattern: Any) -> Ints:
        return np.flatnonzero(self.trace.calls_named(pattern) & self.own_calls)

    @functools.cached_property
    def launch_times(self) -> Ints:
        calls = self.op("call")[self.kinds != MEMORY]
        return np.sort(self.trace.call("start")[calls[calls >= 0]])

    def between_launches(self, calls: Ints) -> tuple[Mask, int]:
        """Which of these calls lie among the launches, and in how many different places."""
        if not len(calls):
            return np.zeros(0, bool), 0
        slots = np.searchsorted(self.launch_times, self.trace.call("start")[calls])
        inside = (slots > 0) & (slots < len(self.launch_times))
        return inside, len(np.unique(slots[inside]))

    def claim(self, gaps: Any) -> int:
        """Take these gaps, and return their time."""
        lengths = self.idle[gaps]
        if not len(lengths):
            return 0
        self.idle[gaps] = 0
        calls = np.concatenate([self.calls(ALLOCATE), self.calls(RELEASE)])
        allocating = Spans(*sort_spans(self.trace.call("start")[calls], self.trace.call("end")[calls]))
        lengths = lengths - allocating.between(self.starts[gaps] - lengths, self.starts[gaps])
        # Not waiting would hide the host's own work only behind as much GPU work as there is.
        hideable = max(MAX_LAUNCH_GAP_NS, 2 * float(self.own_ns.sum()) / len(lengths))
        return int(np.minimum(self.steady_gaps(lengths, gaps), hideable).sum())

    def steady_gaps(self, lengths: Ints, gaps: Any) -> Any:
        """A long gap that recurs before the same operation is no accident."""
        return steady(lengths, self.kinds[gaps] == MEMORY, self.op("name")[gaps])

    def names(self, codes: Any, weights: Any, most: int = 3) -> list[str]:
        totals = np.bincount(codes, weights)
        return [self.trace.names[code] for code in np.argsort(-totals)[:most] if totals[code] > 0]

    def call_evidence(self, calls: Ints) -> list[Evidence]:
        durations = self.trace.call("end")[calls] - self.trace.call("start")[calls]
        return [Evidence("api", name) for name in self.names(self.trace.call("name")[calls], durations + 1)]


def allocation_in_loop(lane: LaneView) -> Finding | None:
    kinds = []
    for pattern in (ALLOCATE, RELEASE):
        calls = lane.calls(pattern)
        inside, places = lane.between_launches(calls)
        if places < MIN_REPEATS:
            return None
        kinds.append(calls[inside])
    calls = np.concatenate(kinds)
    starts, ends = lane.trace.call("start")[calls], lane.trace.call("end")[calls]
    spent_ns = int(steady(ends - starts - lane.waiting_ns[calls], lane.trace.call("name")[calls]).sum())
    gaps = np.flatnonzero(lane.idle)
    touched = Spans(*sort_spans(starts, ends)).between(lane.starts[gaps] - lane.idle[gaps], lane.starts[gaps]) > 0
    if spent_ns >= lane.notable_ns:
        lane.idle[gaps[touched]] = 0
    return Finding(
        "allocation_in_loop",
        f"{len(kinds[0]):,} allocations and {len(kinds[1]):,} releases between launches take {units.ns(spent_ns)}, "
        "not counting their waits for the GPU.",
        spent_ns,
        "Allocate once outside the loop, or use a memory pool such as cudaMallocAsync.",
        evidence=lane.call_evidence(calls),
    )


def blocking_copy(lane: LaneView) -> Finding | None:
    trace = lane.trace
    transfers = [code for code, name in enumerate(trace.names) if name in ("HtoD", "DtoH")]
    copies = np.flatnonzero((lane.kinds == MEMORY) & (lane.op("call") >= 0))
    copies = copies[np.isin(lane.op("name")[copies], transfers)]
    if len(copies) < MIN_REPEATS:
        return None
    calls = lane.op("call")[copies]
    # An asynchronous copy blocks too if it ends inside its call, or if the thread's next call waits for it.
    following = np.minimum(calls + 1, len(trace.calls) - 1)
    awaited = trace.calls_named(SYNCHRONISE)[following] & (
        trace.call("thread")[following] == trace.call("thread")[calls]
    )
    blocks = (
        trace.calls_named(BLOCKING_COPY)[calls]
        | (lane.ends[copies] <= trace.call("end")[calls]) & lane.op("pageable")[copies]
        | awaited
    )
    inside, places = lane.between_launches(calls[blocks])
    if places < MIN_REPEATS:
        return None
    copies, calls = copies[blocks][inside], calls[blocks][inside]
    idle_ns = lane.claim(np.unique(np.minimum(np.concatenate([copies, copies + 1]), len(lane.idle) - 1)))
    moved_ns = int(steady(lane.ends[copies] - lane.starts[copies], lane.op("amount")[copies]).sum())
    return Finding(
        "blocking_copy",
        f"{len(copies):,} synchronous copies between launches leave the GPU idle for {units.ns(idle_ns)}. "
        f"Moving their {units.amount(int(lane.op('amount')[copies].sum()), 'B')} takes {units.ns(moved_ns)}.",
        idle_ns,
        "Keep the values on the GPU, or copy asynchronously through pinned memory and wait once at the end.",
        evidence=lane.call_evidence(calls) + [Evidence("memory", n) for n in lane.names(lane.op("name")[copies], None)],
    )


def launch_bound(lane: LaneView) -> Finding | None:
    short = (lane.kinds == KERNEL) & (lane.ends - lane.starts <= SHORT_KERNEL_NS) & (lane.op("call") >= 0)
    short &= ~lane.whose_call(lane.trace.calls_named(GRAPH_LAUNCH))
    starved = short & (lane.idle > 0) & (lane.idle <= MAX_LAUNCH_GAP_NS)
    if starved.sum() < MIN_SHORT_KERNELS:
        return None
    starved &= lane.starts - lane.trace.call("end")[lane.op("call")] <= PROMPT_NS
    count, idle_ns = int(starved.sum()), int(lane.steady_gaps(lane.idle[starved], starved).sum())
    if count < MIN_SHORT_KERNELS:
        return None
    lane.idle[starved] = 0
    run_ns = (lane.ends - lane.starts).sum(where=starved)
    kernels = [Evidence("kernels", name) for name in lane.names(lane.op("name")[starved], None)]
    return Finding(
        "launch_bound",
        f"{count:,} kernels run for {units.ns(run_ns / count)} on average, and the GPU idles "
        f"{units.ns(idle_ns / count)} before each while the host launches it: {units.ns(idle_ns)} in all.",
        idle_ns,
        "Give each launch more work (batch or fuse), or replay the sequence as a CUDA graph.",
        evidence=kernels + lane.call_evidence(lane.op("call")[starved][:10_000]),
    )


def short_graph_kernels(lane: LaneView) -> Finding | None:
    rows = np.flatnonzero((lane.kinds == KERNEL) & lane.whose_call(lane.trace.calls_named(GRAPH_LAUNCH)))
    short = rows[lane.ends[rows] - lane.starts[rows] <= SHORT_GRAPH_KERNEL_NS]
    calls = lane.op("call")
    crowded = np.bincount(calls[short], minlength=len(lane.trace.calls)) >= MIN_SHORT_GRAPH_KERNELS
    rows, short = rows[crowded[calls[rows]]], short[crowded[calls[short]]]
    if not len(short):
        return None
    # The gap before a graph's first kernel is the host's.
    gaps = short[(short > 0) & (calls[short - 1] == calls[short])]
    run_ns, idle_ns, launches = round(lane.own_ns[short].sum()), lane.claim(gaps), int(crowded.sum())
    names = lane.names(lane.op("name")[short], lane.own_ns[short] + 1)
    return Finding(
        "short_graph_kernels",
        f"{len(short) / launches:,.0f} of the {len(rows) / launches:,.0f} kernels in a graph launch are no longer than "
        f"{units.ns(SHORT_GRAPH_KERNEL_NS)}. In {units.count(launches, 'launch', 'launches')} they run for "
        f"{units.ns(run_ns)}, led by {phrases.kernel(names[0])}, and the GPU idles {units.ns(idle_ns)} before them.",
        run_ns + idle_ns,
        "Fuse neighbouring kernels, by hand or with torch.compile. A graph saves the host's cost of a launch, "
        "but not the GPU's.",
        evidence=[Evidence("kernels", name) for name in names],
    )


def sync_in_loop(lane: LaneView) -> Finding | None:
    calls = lane.calls(SYNCHRONISE)
    inside, places = lane.between_launches(calls)
    if places < MIN_REPEATS:
        return None
    calls = calls[inside]
    returns = lane.trace.call("end")[calls]
    gaps = np.minimum(np.searchsorted(lane.starts, returns), len(lane.idle) - 1)
    drained = (lane.starts[gaps] - lane.idle[gaps] <= returns) & (lane.waiting_ns[calls] > 0)
    gaps = np.unique(gaps[drained & (lane.idle[gaps] > 0)])
    if len(gaps) < MIN_REPEATS:
        return None
    idle_ns = lane.claim(gaps)
    return Finding(
        "sync_in_loop",
        f"The host waits for the GPU to run dry {len(gaps):,} times, and it then idles for {units.ns(idle_ns)} in all.",
        idle_ns,
        "Queue the next work before waiting, and synchronise only where the host needs a result.",
        evidence=lane.call_evidence(calls[drained]),
    )


def pageable_copy(lane: LaneView) -> Finding | None:
    large = np.flatnonzero(lane.kinds == MEMORY)
    large = large[lane.op("amount")[large] >= LARGE_COPY_BYTES]
    pageable = lane.op("pageable")[large]
    if not pageable.any():
        return None
    names, sizes, durations = lane.op("name")[large], lane.op("amount")[large], lane.ends[large] - lane.starts[large]
    durations = sizes * steady(durations / sizes, 2 * names + pageable, sizes)
    pinned = ~pageable & np.isin(names, names[pageable])
    if pinned.any():
        rate, source = sizes[pinned].sum() / max(durations[pinned].sum(), 1) * 1e9, "pinned copies in this trace reach"
    else:
        rate = PINNED_RATE_SINCE_AMPERE if (lane.info.compute_major or 0) >= 8 else PINNED_RATE_BEFORE
        source = "pinned memory is assumed to reach"
    size, spent_ns = int(sizes[pageable].sum()), max(int(durations[pageable].sum()), 1)
    return Finding(
        "pageable_copy",
        f"Pageable memory slows {units.count(int(pageable.sum()), 'large transfer')}: {units.amount(size, 'B')} "
        f"move at {units.amount(size / spent_ns * 1e9, 'B/s')}, "
        f"where {source} {units.amount(rate, 'B/s')}.",
        round(spent_ns - size / rate * 1e9),
        "Allocate the host buffers pinned (cudaMallocHost, pin_memory=True) and reuse them.",
        estimate=not pinned.any(),
        evidence=[Evidence("memory", name) for name in lane.names(names[pageable], durations[pageable])],
    )


def small_grid(lane: LaneView) -> Finding | None:
    available = lane.info.multiprocessors
    if not available:
        return None
    blocks = lane.op("amount")
    rows = np.flatnonzero((lane.kinds == KERNEL) & (blocks > 0) & (blocks <= SMALL_GRID_SHARE * available))
    durations, codes = lane.ends[rows] - lane.starts[rows], lane.op("name")[rows]
    waiting = [
        code for code in np.unique(codes) if any(word in lane.trace.names[code].lower() for word in COMMUNICATION)
    ]
    alone = lane.exclusive_ns[rows] >= ALONE_SHARE * durations
    durations = np.minimum(lane.own_ns[rows], usual(durations, codes, blocks[rows]))
    kept = alone & (durations > SHORT_KERNEL_NS) & ~np.isin(codes, waiting)
    if not kept.any():
        return None
    rows, durations, codes = rows[kept], durations[kept], codes[kept]
    unused = durations * (1 - blocks[rows] / available)
    names = lane.names(codes, unused)
    worst = codes == lane.trace.names.index(names[0])
    others = (
        ""
        if worst.all()
        else f" Other small grids make up {units.percent(unused[~worst].sum() / unused.sum())} of the stake."
    )
    return Finding(
        "small_grid",
        f"{phrases.kernel(names[0])} runs alone with {units.count(int(np.median(blocks[rows][worst])), 'block')} "
        f"on a GPU of {available} multiprocessors.{others}",
        round(unused.sum()),
        "Split the work over more blocks, batch several inputs into one launch, or overlap it on another stream.",
        evidence=[Evidence("kernels", name) for name in names],
    )


def hidden_graph_kernels(lane: LaneView) -> Finding | None:
    graphs = np.flatnonzero(lane.kinds == GRAPH)
    if not len(graphs):
        return None
    calls = lane.op("call")[graphs]
    return hidden_graphs(len(graphs), round(lane.exclusive_ns[graphs].sum()), lane.call_evidence(calls[calls >= 0]))


def hidden_graphs(count: int, total_ns: int | None, evidence: list[Evidence]) -> Finding:
    return Finding(
        "hidden_graph_kernels",
        f"The kernel table leaves out the kernels of {units.count(count, 'graph launch', 'graph launches')}.",
        total_ns,
        "Profile again with --cuda-graph-trace=node.",
        evidence=evidence,
    )


# In the order in which they claim idle gaps.
RULES: tuple[Callable[[LaneView], Finding | None], ...] = (
    allocation_in_loop,
    blocking_copy,
    launch_bound,
    short_graph_kernels,
    sync_in_loop,
    pageable_copy,
    small_grid,
    hidden_graph_kernels,
)


def by_stake(findings: list[Finding], notable_ns: float) -> list[Finding]:
    """Those that matter, the largest first."""
    kept = [f for f in findings if f.at_stake_ns is None or f.at_stake_ns >= max(notable_ns, 1)]
    return sorted(kept, key=lambda finding: -(finding.at_stake_ns or 0))


def fitted(findings: list[Finding], whole_ns: float, busy_ns: float, room_ns: float) -> list[Finding]:
    """With stakes that are parts of `whole_ns`, which may be less than the profiler saw.

    The GPU's work shrinks with it, from `busy_ns`. The host's findings share `room_ns`.
    """
    host_ns = sum(each.at_stake_ns or 0 for each in findings if each.kind in OF_THE_HOST)
    result = []
    for each in findings:
        if each.at_stake_ns and each.kind not in OF_THE_HOST:
            stake = int(each.at_stake_ns * whole_ns / max(whole_ns, busy_ns, each.at_stake_ns))
            each = dataclasses.replace(each, at_stake_ns=stake)
        elif each.at_stake_ns and host_ns > room_ns:
            if (stake := int(each.at_stake_ns * room_ns / host_ns)) < MIN_SHARE * whole_ns:
                continue
            where = "".join(re.findall(r"^Process \d+ on GPU \d+: ", each.message))
            message = f"{where}{OF_THE_HOST[each.kind]} {ONLY_IN_PART}"
            each = dataclasses.replace(each, message=message, at_stake_ns=stake, estimate=True)
        result.append(each)
    return by_stake(result, 0)


def find(trace: Trace, lane: int, waiting_ns: Ints, exclusive_ns: Any) -> list[Finding]:
    view = LaneView(trace, lane, waiting_ns, exclusive_ns)
    found = by_stake([finding for rule in RULES if (finding := rule(view))], view.notable_ns)
    return fitted(found, view.elapsed_ns, 0, view.elapsed_ns)
