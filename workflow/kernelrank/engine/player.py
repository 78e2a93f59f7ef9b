"""One open point of a variant, in the process that runs it. It runs and times; it never sees a reference.

All that its methods take and return can be pickled, so the pool can offer the same methods from another process.
"""

import contextlib
import dataclasses
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kernelrank.checking.runner import Readings, RunContext, Runner
from kernelrank.checking.snapshot import Snapshot
from kernelrank.checking.workspace import Workspace
from kernelrank.config.variant import Variant
from kernelrank.device import devices
from kernelrank.device.base import Footprint
from kernelrank.formats.builds import Resources
from kernelrank.formats.measurements import Observed
from kernelrank.timing import energy, waiting
from kernelrank.timing.steady import Replay, Room
from kernelrank.timing.stopwatch import DeviceStopwatch, stopwatch_for

# While a snapshot is taken, another Python thread gets the interpreter only if it is given up, or after this long.
SWITCH_INTERVAL_S = 1.0
# Asking the driver how full the card is takes as long as a short turn.
TIDY_INTERVAL_S = 0.2


@dataclass(frozen=True)
class Usage:
    memory_bytes: int | None = None
    resources: list[Resources] = field(default_factory=list)
    observed: Observed = field(default_factory=Observed)


@dataclass(frozen=True)
class Habits:
    """How it has to be timed. Samples that were taken under other habits are void."""

    synchronises: bool = False
    other_streams: bool = False
    copied: bool = False
    adapter: str = ""
    in_software: bool = False

    @property
    def obstacle(self) -> str:
        """To a graph."""
        if self.synchronises:
            return "it waits for the GPU"
        return "it leaves work on other streams" if self.other_streams else ""

    @property
    def has_hosts_noise(self) -> bool:
        """On any clock."""
        return self.synchronises or self.in_software


@dataclass(frozen=True)
class Sampled:
    times_ms: list[float]
    habits: Habits
    collect_ms: float | None = None
    newly_loaded: bool = False
    readings: Readings | None = None  # of the last run
    waited_ms: list[float] = field(default_factory=list)  # for a core, in each run; zeros unless `waits` asked for it
    host_ms: float | None = None  # the least that the host needed for a call


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


class Player:
    def __init__(self, variant: Variant, given: RunContext, beat: Callable[[], None]) -> None:
        """`beat` starts the timeout anew."""
        self._given, self._beat = given, beat
        self._device = devices.named(variant.device)
        self._watched = variant.runs_host_code and self._device.has_clock
        self._tidied_at = 0.0
        os.environ.update(given.build.environment)
        if self._watched:
            gc.collect(1)
        self._bytes_before = self._device.allocated_bytes() if self._watched else 0
        with self._watching() as self._set_up:
            self.runner: Runner = variant.open(given)
        self._stopwatch = stopwatch_for(self.runner)
        self._replays: dict[str, Replay] = {}

    def _watching(self) -> contextlib.AbstractContextManager[Footprint]:
        return self._device.watching() if self._watched else contextlib.nullcontext(Footprint())

    def asked_for(self) -> tuple[set[str], set[str]]:
        """The names that it gets at all, and those that it gets before a run, outside its time."""
        return self.runner.asked_for(), self.runner.asked_for_untimed()

    def passes(self) -> tuple[str, ...]:
        return self.runner.passes

    def takes_strided_gradients(self) -> bool:
        return self.runner.takes_strided_gradients

    def suspicions(self) -> list[str]:
        return self.runner.suspicions()

    def restore(self) -> None:
        self.runner.restore()
        self.runner.wait()

    def follow(self, workspace: Workspace) -> None:
        """Go on with the inputs that the workspace has now, with no new set-up."""
        copies_result = self.runner.copies_result
        self.runner = self._stopwatch.runner = self.runner.following(
            dataclasses.replace(self._given, workspace=workspace)
        )
        self.runner.copies_result = copies_result

    def exercise(self) -> None:
        """One run whose result does not matter."""
        self.runner.run_once()

    def run(self) -> Usage:
        """One run after a restore, which leaves its outputs in the workspace's snapshots."""
        runner = self.runner
        held_bytes = max(self._device.allocated_bytes() - self._bytes_before, 0) if self._watched else 0
        with self._watching() as used:
            observed = runner.observed_run()
            runner.wait()
        if runner.workspace:
            Snapshot(runner).complete()
        if not self._device.has_clock:
            return Usage(observed=observed)
        resources = list(dict.fromkeys(self._set_up.resources + used.resources))
        peak_bytes = max(held_bytes + used.peak_bytes, self._set_up.peak_bytes)
        return Usage(runner.buffer_bytes() + peak_bytes, resources, observed)

    def warm_up(self) -> tuple[float, Habits]:
        """Returns the seconds that a warm run takes."""
        self._stopwatch.warm_up(self._beat)
        return self._stopwatch.run_s, self._habits()

    def sample(
        self, clocks: list[str], kept: int | None = None, restored: bool = False, waits: bool = False
    ) -> Sampled:
        """One run on each of these clocks. That of index `kept` leaves its outputs in the workspace's snapshots."""
        times_ms, waited_ms, collect_ms, hosts_ms = [], [], None, list[float]()
        with waiting.watched() if waits else contextlib.nullcontext(float) as self._stopwatch.waited:
            for index, clock in enumerate(clocks):
                self._beat()
                if index or not restored:
                    self.runner.restore()
                self._stopwatch.host_ms = None
                if index == kept and self.runner.workspace:
                    elapsed_ms, collect_ms = self._kept_sample(clock)
                else:
                    elapsed_ms = self._stopwatch.sample_ms(clock)
                waited_ms.append(self._stopwatch.waited_ms)
                times_ms.append(elapsed_ms)
                hosts_ms += filter(None, [self._stopwatch.host_ms])
        self._stopwatch.waited = float
        if self._watched and time.monotonic() > self._tidied_at + TIDY_INTERVAL_S:
            self._tidied_at = time.monotonic()
            self._device.make_room()
        runner, host_ms = self.runner, min(hosts_ms, default=None)
        return Sampled(times_ms, self._habits(), collect_ms, runner.newly_loaded, runner.readings, waited_ms, host_ms)

    def _kept_sample(self, clock: str) -> tuple[float, float | None]:
        stopwatch, snapshot = self._stopwatch, Snapshot(self.runner)
        with _undisturbed():
            elapsed_ms = stopwatch.sample_ms(clock, snapshot)
            snapshot.complete(watch_for_late=self._watched and clock != "end_to_end" and not stopwatch.other_streams)
        self.runner.copies_result |= snapshot.unfinished
        if snapshot.late and isinstance(stopwatch, DeviceStopwatch):
            stopwatch.fence()
        return elapsed_ms, snapshot.collect_ms

    def uncapturable(self) -> str:
        return self.runner.uncapturable

    def most_calls(self) -> int:
        return self.runner.most_calls

    def capture(self, name: str, room: Room) -> tuple[int, int]:
        """Make a graph that is known by this name. Returns how many calls and nodes it has."""
        given = dataclasses.replace(self._given, workspace=self.runner.workspace)
        replay = self._replays[name] = Replay(self.runner, given, room, self._beat)
        self._device.make_room()
        return len(replay), replay.nodes

    def keep_graph(self, name: str) -> None:
        """And drop the others."""
        self._replays = {name: self._replays[name]}

    def replay(self, name: str, count: int, kept: int | None = None) -> list[float]:
        """Times on the `steady` clock. The call of index `kept` leaves its last outputs in the snapshots."""
        replay, times_ms = self._replays[name], []
        for _ in range(count):
            self._beat()
            replay.restore()
            times_ms.append(replay.sample_ms())
        if kept is not None:
            replay.keep(kept)
        return times_ms

    def restore_calls(self, name: str) -> None:
        self._replays[name].restore()
        self.runner.wait()

    def replay_as_loaded(self, name: str, first: int) -> None:
        """With the inputs that the workspace has got since `restore_calls`, for the calls from `first` on too."""
        self._replays[name].spread_inputs(first)
        self._replays[name].sample_ms()

    def keep_call(self, name: str, call: int) -> None:
        self._replays[name].keep(call)

    def review_habits(self) -> Habits:
        """A variant may take to another stream only after many runs."""
        self._stopwatch.fence_if_needed()
        return self._habits()

    def _habits(self) -> Habits:
        watch = self._stopwatch
        return Habits(watch.synchronises, watch.other_streams, self.runner.copies_result, *self._device.adapter())

    def host_savings_ms(self) -> dict[str, float]:
        return self.runner.host_savings_ms(self._beat)

    def energy(self) -> tuple[float, float] | None:
        return energy.measure(self.runner, self._stopwatch.run_s, self._beat)
