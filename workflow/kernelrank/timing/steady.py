"""The `steady` clock: one call's share of a replayed graph, in which each call has buffers of its own."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelrank.checking.copies import Copies
from kernelrank.checking.memory import Block
from kernelrank.checking.runner import RunContext, Runner
from kernelrank.checking.snapshot import Snapshot

# More calls than this, or a longer replay, would change a call's share by less than the noise.
MAX_CALLS, REPLAY_S = 32, 0.002
# Enough for a time that is only shown, or that chooses a sweep's point.
FEW_CALLS = 8
# For setting up and queuing all calls.
SET_UP_S = 0.2
# The blocker waits for the replay's launch alone.
BLOCKER_S = 0.02


@dataclass(frozen=True)
class Room:
    """What a graph may take."""

    calls: int = 1
    block: Block | None = None  # for the copies of the buffers
    own_bytes: int = 0  # for what the calls allocate


class Replay:
    def __init__(self, model: Runner, given: RunContext, room: Room, beat: Callable[[], None]) -> None:
        """The first call works in the workspace itself. `model` is left as it is, for the other clocks."""
        assert model.workspace is not None
        self._device, self._workspace = model.device, model.workspace
        self._copies = Copies(model.workspace, room.block, room.calls - 1)
        model.restore()
        self._copies.mirror(range(len(self._copies.workspaces)))
        self._runners: list[Runner] = []
        self._set_up(model, given, room.own_bytes, beat)
        self.restore()
        self._results: list[Any] = []
        self._graph = self._device.captured(self._queue, to_time=True)
        self.nodes = self._graph.nodes
        self._cost_ms = self._device.replay_cost_ms()
        self._written = self._workspace.written_share

    def __len__(self) -> int:
        return len(self._runners)

    def _set_up(self, model: Runner, given: RunContext, own_bytes: int, beat: Callable[[], None]) -> None:
        """Each runs once, since a capture allows no compiling or tuning."""
        deadline, most_bytes = time.monotonic() + SET_UP_S, self._device.allocated_bytes() + own_bytes
        self._runs: list[Callable[[], None]] = []
        for workspace in (self._workspace, *self._copies.workspaces):
            beat()
            runner = model.sibling(dataclasses.replace(given, workspace=workspace))
            runner.restore()
            with self._device.aside() as stream:
                self._runs.append(runner.on_stream(stream))
                self._runs[-1]()
            runner.returned = None
            self._runners.append(runner)
            if time.monotonic() > deadline or self._device.allocated_bytes() > most_bytes:
                break

    def _queue(self) -> None:
        for runner, run in zip(self._runners, self._runs, strict=True):
            run()
            self._results.append(runner.returned)

    def restore(self) -> None:
        self._runners[0].restore()
        self._copies.mirror(range(len(self) - 1))
        for runner in (each for each in self._runners[1:] if each.needs_restore):
            runner.restore()

    def spread_inputs(self, first: int) -> None:
        """Give the calls from this one on what the workspace holds now. The very first call always has that."""
        self._copies.mirror(range(first - 1, len(self) - 1))
        if not self._runners[0].asked_for_untimed():  # `__constant__` memory is filled from the inputs
            self._runners[0].restore()

    def sample_ms(self) -> float:
        """Of one call, after a restore."""
        self._device.fill_cache(self._written)
        whole_ms = self._device.time_ms(self._graph.replay, BLOCKER_S)[0]
        return max(whole_ms - self._cost_ms, 0.0) / len(self)

    def keep(self, call: int) -> None:
        """Put that call's outputs of the last replay into the workspace's snapshots."""
        runner = self._runners[call]
        runner.returned = self._results[call]
        Snapshot(runner).complete()
        runner.returned = None
