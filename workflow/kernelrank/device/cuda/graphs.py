"""Capturing what CuPy, torch and launchers queue, and replaying it as a CUDA graph."""

import contextlib
import functools
import gc
import re
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from kernelrank.device.base import Graph
from kernelrank.device.cuda import driver
from kernelrank.device.cuda.context import context
from kernelrank.device.cuda.footprint import of_torch
from kernelrank.formats.profile import MARK
from kernelrank.support.errors import UncapturableError

EMPTY_SAMPLES, EMPTY_BLOCKER_S = 15, 0.05
SPOILT = "it waits for the GPU or uses the default stream"
# What CUDA and torch say, and what it means.
REFUSALS = {
    "legacy stream|StreamCaptureImplicit|STREAM_CAPTURE_IMPLICIT": "it uses the default stream",
    "replay during capturing": "it replays a graph of its own",
}


@functools.cache
def _stream() -> Any:
    """It is a blocking one, so work on the default stream spoils a capture, and cannot run beside it unseen."""
    return context().cupy.cuda.Stream()


@contextlib.contextmanager
def aside() -> Iterator[int]:
    stream, cuda = _stream(), of_torch()
    with stream, cuda.stream(cuda.ExternalStream(stream.ptr)) if cuda else contextlib.nullcontext():
        yield int(stream.ptr)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Freeing another graph or its memory is not allowed during a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def captured(work: Callable[[], object]) -> Graph:
    cupy, cuda = context().cupy, of_torch()
    pool = cupy.cuda.MemoryPool()  # what the calls free is theirs again at each replay, so nobody else may have it
    context().synchronise()
    with _without_collections(), aside(), cupy.cuda.using_allocator(pool.malloc):
        graph = cuda.CUDAGraph() if cuda else None
        if graph:  # torch's allocator and its random numbers must know of the capture
            graph.capture_begin(capture_error_mode="relaxed")
        else:
            _stream().begin_capture()
        try:
            work()
        except Exception as error:
            for reason in (reason for sign, reason in REFUSALS.items() if re.search(sign, str(error))):
                raise UncapturableError("crashed", reason) from None
            raise
        finally:
            nodes = _nodes_so_far()
            if nodes is None:  # an empty capture takes its place, since torch cleans up only after a good one
                driver.api().cuStreamEndCapture(_stream().ptr)
                _stream().begin_capture()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of an empty graph
                made = graph.capture_end() if graph else _stream().end_capture()
            if nodes is None and not isinstance(sys.exception(), UncapturableError):
                raise UncapturableError("crashed", SPOILT) from None
    return Graph(graph.replay if graph else made.launch, nodes or 0, pool)


def _nodes_so_far() -> int | None:
    """None if the capture is spoilt."""
    api = driver.api()
    status, state, _, graph, *_ = api.cuStreamGetCaptureInfo(_stream().ptr)
    if status or state != api.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE:
        return None
    return int(api.cuGraphGetNodes(graph)[2])


def among_others(work: Callable[[], object]) -> Graph:
    """Between two empty kernels, so that the first call starts, and the last one ends, as those in between do."""
    empty = context().kernels.kernel(MARK).bind(grid=1, block=1, stream=_stream().ptr)
    return captured(lambda: (empty(), work(), empty()))


@functools.cache
def replay_cost_ms() -> float:
    graph, times_ms = among_others(lambda: None), []
    for _ in range(EMPTY_SAMPLES):
        context().fill_l2(0.0)
        times_ms.append(context().time_ms(graph.replay, EMPTY_BLOCKER_S)[0])
    return statistics.median(times_ms)
