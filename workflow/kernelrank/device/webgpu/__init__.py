"""A WebGPU adapter. Its buffers cannot be shared between processes, so a workspace stays in the host's memory, and
each runner works on a copy of it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelrank.device.cpu import Cpu
from kernelrank.device.webgpu import adapter

FEATURES = frozenset(
    {"timestamp-query", "subgroup", "subgroup-barrier"}
    | {f"shader-{name}" for name in ("f16", "f64", "int64", "float32-atomic", "int64-atomic-all-ops")}
)
# WebGPU does not tell the size of a cache. This is that of the largest on a graphics card.
FLUSH_BYTES = 128 << 20


class Queue:
    """Commands wait in one encoder until something needs them done, so the host's time to record them stays out of
    the device's. A variant's own use of wgpu's queue sends them first, which keeps the order."""

    def __init__(self) -> None:
        chosen = adapter.adapter()
        from wgpu.backends.wgpu_native import _api

        self.device = chosen.request_device_sync(required_features=sorted(FEATURES & chosen.features))
        self.was_used = False  # by other code than this
        self._encoder: Any = None
        queue = self.device.queue
        self._submit = queue.submit
        queue.submit, queue.write_buffer = self._in_order(queue.submit), self._in_order(queue.write_buffer)
        self._stamps = self.device.create_query_set(type="timestamp", count=2)
        self._ticks = self.device.create_buffer(size=16, usage="QUERY_RESOLVE|COPY_SRC")
        # wgpu has no public call for this. A tick is far more than a nanosecond on AMD's and Intel's GPUs.
        self._tick_ns = float(_api.libf.wgpuQueueGetTimestampPeriod(queue._internal))

    def _in_order(self, use: Callable[..., None]) -> Callable[..., None]:
        def ordered(*arguments: Any, **named: Any) -> None:
            self.was_used = True
            self._send()
            use(*arguments, **named)

        return ordered

    @property
    def encoder(self) -> Any:
        self._encoder = self._encoder or self.device.create_command_encoder()
        return self._encoder

    def _send(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder:
            self._submit([encoder.finish()])

    def wait(self) -> None:
        self._send()
        self.device._poll(block=True)  # the public call waits for another thread to wake

    def time_ms(self, run: Callable[[], Any]) -> float:
        self.was_used = False
        self._stamp(beginning_of_pass_write_index=0)
        run()
        self._stamp(end_of_pass_write_index=1)
        self.encoder.resolve_query_set(self._stamps, 0, 2, self._ticks, 0)
        was_used = self.was_used
        start, stop = np.frombuffer(self.device.queue.read_buffer(self._ticks), np.uint64).tolist()
        self.was_used = was_used
        return float((stop - start) * self._tick_ns / 1e6)

    def _stamp(self, **index: int) -> None:
        self.encoder.begin_compute_pass(timestamp_writes={"query_set": self._stamps, **index}).end()

    @functools.cached_property
    def _filler(self) -> Any:
        return self.device.create_buffer(size=FLUSH_BYTES, usage="COPY_DST")

    def flush_cache(self) -> None:
        self.encoder.clear_buffer(self._filler)


queue = functools.cache(Queue)


class WebGpu(Cpu):
    name = "webgpu"
    has_clock = has_one_queue = True

    def adapter(self) -> tuple[str, bool]:
        return adapter.title(), adapter.is_software()

    def warm(self) -> None:
        queue()

    def synchronise(self) -> None:
        if queue.cache_info().currsize:  # a process that only holds the workspace has none
            queue().wait()

    def flush_cache(self) -> None:
        if not adapter.is_software():  # the CPU's caches are flushed for no variant
            queue().flush_cache()

    def time_ms(
        self,
        run: Callable[[], Any],
        blocker_s: float | None,
        fenced: bool = False,
        at_stop: Callable[[], None] | None = None,
        stream: int = 0,
    ) -> tuple[float, bool]:
        """Holding the commands back takes the place of a blocker."""
        elapsed_ms = queue().time_ms(run)
        if at_stop:
            at_stop()
        return elapsed_ms, queue().was_used
