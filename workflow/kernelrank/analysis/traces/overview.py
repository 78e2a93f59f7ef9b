"""A trace to its profile: tables, the split of its time, and findings."""

import dataclasses
import difflib
import re

import numpy as np

from kernelrank.analysis.traces import activity, findings, groups, steps, tables, timeline
from kernelrank.analysis.traces.events import GRAPH_LAUNCH, KERNEL, KERNEL_LAUNCH, MEMORY, Trace
from kernelrank.formats.profile import Evidence, Graphs, Lane, Profile
from kernelrank.support import units
from kernelrank.support.errors import KernelrankError

STREAM_CAPTURE = re.compile(r"cu(da)?StreamBeginCapture")
# A capture that starts or stops in mid-run loses a few launches at its edges.
MAX_LOST_SHARE = 0.05
# A call with this share of the API time is what a reader of the table would blame.
DOMINANT_CALL_SHARE = 0.3
NO_TIMELINE = "Totals have no timeline, so idle time, overlap and most findings are unknown."
FAILED_CAPTURE = (
    "the capture failed: it shows {} but no kernel on the GPU. This is common under WSL2, in containers without "
    "profiling rights, and with an nsys that is older than the driver. Update Nsight Systems and profile again."
)


def require_gpu_work(trace: Trace) -> None:
    launches = int((trace.calls_named(KERNEL_LAUNCH) | trace.calls_named(GRAPH_LAUNCH)).sum())
    if launches and (trace.op("kind") == MEMORY).all():
        raise KernelrankError(FAILED_CAPTURE.format(units.count(launches, "launch call")))


def narrowed_to(trace: Trace, name: str) -> Trace:
    chosen = trace.ranges_named(name)
    if chosen.empty:
        known = trace.range_names()
        near = difflib.get_close_matches(name, known[:2000], n=5) or known[:8]
        raise KernelrankError(
            f"has no NVTX range {name!r}. " + (f"It has: {', '.join(near)}" if near else "It has none.")
        )
    narrowed = trace.within(chosen)
    if len(trace.threads) > 1 and (elsewhere := len(trace.within(chosen, any_thread=True).ops) - len(narrowed.ops)):
        narrowed.warnings.append(
            f"Other threads launched {units.count(elsewhere, 'operation')} while the range was open, "
            "which are left out. PyTorch, for one, runs its backward pass on a thread of its own."
        )
    return narrowed


def profile_of(trace: Trace) -> Profile:
    profile = Profile(warnings=trace.warnings + _capture_warnings(trace), nsys_version=trace.version)
    profile.ranges = tables.range_table(trace)
    (profile.operators, profile.shapes), profile.modules = groups.operator_tables(trace), groups.module_table(trace)
    profile.memory, profile.graphs = tables.memory_table(trace), tables.graph_totals(trace)
    profile.split, profile.timeline = activity.split(trace), timeline.one_iteration(trace)
    waiting_ns, profile.api_split = activity.call_times(trace)
    profile.api = tables.api_table(trace, waiting_ns)
    exclusive_ns = activity.exclusive_ns(trace)
    profile.kernels = tables.kernel_table(trace, exclusive_ns)
    profile.lanes = []
    present = np.flatnonzero(np.bincount(trace.op("lane"))).tolist()
    for index in present:
        info, several = trace.lanes[index], len(present) > 1
        lane = Lane(info.pid, info.device, info.gpu, profile.split, [], [])
        if several:
            only = trace.op("lane") == index
            exclusive_ns = activity.exclusive_ns(trace, only)
            kernels, memory = tables.kernel_table(trace, exclusive_ns, only), tables.memory_table(trace, only)
            lane = Lane(info.pid, info.device, info.gpu, activity.split(trace, only), kernels, memory)
        profile.lanes.append(lane)
        where = f"Process {info.pid} on GPU {info.device}: " if several else ""
        found = findings.find(trace, index, waiting_ns, exclusive_ns)
        profile.findings += [dataclasses.replace(finding, message=where + finding.message) for finding in found]
    profile.findings = findings.by_stake(profile.findings, 0)
    profile.gpu = ", ".join(dict.fromkeys(lane.gpu for lane in profile.lanes if lane.gpu)) or None
    profile.notes = _waiting_notes(profile)
    return profile


def profile_with_steps(trace: Trace) -> Profile:
    """For someone's trace. In those that kernelrank takes, the runs are known."""
    profile = profile_of(trace)
    profile.steps = steps.step_table(trace)
    if len(profile.steps or []) >= steps.MAX_STEPS:
        profile.notes.append(f"No step after the first {steps.MAX_STEPS:,} has figures of its own.")
    return profile


def _capture_warnings(trace: Trace) -> list[str]:
    if trace.ops.empty:
        return ["No GPU work was launched here."]
    warnings = []
    seen = np.zeros(len(trace.calls) + 1, bool)
    seen[trace.op("call")] = True
    launches = trace.calls_named(KERNEL_LAUNCH)
    lost = int((launches & ~seen[:-1]).sum())
    # Launches that are being captured into a graph run nothing.
    if lost > MAX_LOST_SHARE * launches.sum() and not trace.calls_named(STREAM_CAPTURE).any():
        warnings.append(
            f"{lost:,} of {int(launches.sum()):,} launch calls have no kernel in the trace, so it is incomplete."
        )
    if lost_graphs := int((trace.calls_named(GRAPH_LAUNCH) & ~seen[:-1]).sum()):
        warnings.append(f"{lost_graphs:,} graph launches left no GPU work in the trace, so it is incomplete.")
    if any(not lane.multiprocessors for lane in trace.lanes) and (trace.op("kind") == KERNEL).any():
        warnings.append("The trace does not describe its GPU, so grids are not judged against its size.")
    return warnings


def _waiting_notes(profile: Profile) -> list[str]:
    return [
        f"{row.name} is {units.percent(row.share)} of the API time, but {units.ns(row.waiting_ns)} "
        f"of its {units.ns(row.total_ns)} is the host waiting for earlier GPU work, not a cost of the call."
        for row in profile.api or []
        if (row.share or 0) >= DOMINANT_CALL_SHARE and row.waiting_ns and row.waiting_ns > row.total_ns / 2
        if not activity.SYNCHRONISE.match(row.name)  # whose name says as much
    ]


def conclude_from_totals(profile: Profile) -> None:
    """Add what can be concluded from `nsys stats` tables alone."""
    api = profile.api or []
    launches, graphs = (sum(row.count for row in api if call.match(row.name)) for call in (KERNEL_LAUNCH, GRAPH_LAUNCH))
    if profile.kernels == [] and launches and not graphs:
        raise KernelrankError(FAILED_CAPTURE.format(units.count(launches, "launch call")))
    if graphs and profile.kernels is not None and sum(row.count for row in profile.kernels) <= launches:
        profile.graphs = Graphs(graphs, None)
        evidence = [Evidence("api", row.name) for row in api if GRAPH_LAUNCH.match(row.name)]
        profile.findings.append(findings.hidden_graphs(graphs, None, evidence))
    copies_ns = sum(row.total_ns or 0 for row in profile.memory or [] if row.operation != "memset")
    for row in api:
        if (
            activity.BLOCKING_COPY.match(row.name)
            and (row.share or 0) >= DOMINANT_CALL_SHARE
            and 0 < copies_ns < row.total_ns / 2
        ):
            profile.notes.append(
                f"{row.name} is {units.percent(row.share)} of the API time ({units.ns(row.total_ns)}), "
                f"but the copies took {units.ns(copies_ns)} on the GPU. "
                "The rest is probably the host waiting for kernels; totals cannot prove it."
            )
    profile.warnings.append(NO_TIMELINE)
