"""Single timed runs of one runner."""

import time
from collections.abc import Callable

from kernelrank.checking.runner import Runner
from kernelrank.checking.snapshot import Snapshot
from kernelrank.config.model import COLD

# A run this long is warmed up once, and not again to study its habits.
SLOW_RUN_S = 0.1
# The blocker waits this many times the host's usual launch time, plus a scheduler's hiccup.
BLOCKER_FACTOR, BLOCKER_SLACK_S = 3, 0.005
PROBES = 5
# A dip in the clocks can pass for work on another stream once, but not this many times running.
CONFIRMATIONS = 3
# What a fence may add, beyond its own cost, before work on other streams is the explanation.
FENCE_NOISE_MS, FENCE_NOISE_SHARE = 0.001, 0.02
# On drivers without context-wide events the fence is a host-side wait, which is far noisier.
HOST_FENCE_NOISE_MS = 0.03


class Stopwatch:
    """Times what only the host's clock can: CPU variants and programs."""

    synchronises = other_streams = False
    host_ms: float | None = None  # what queuing the last run took, if the device did not hold that up

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.run_s = SLOW_RUN_S  # a first estimate, for deciding how many samples fit in a turn
        self.waited: Callable[[], float] = float  # for a core since its last call, if that is being watched
        self.waited_ms = 0.0  # in the last run

    def warm_up(self, beat: Callable[[], None]) -> None:
        """Compilation and autotuning happen here."""
        if self.runner.command:
            return
        for _ in range(3):
            beat()
            self.runner.restore()
            self.run_s = self.sample_ms("end_to_end") / 1e3
            if self.run_s > SLOW_RUN_S and not self.runner.device.has_clock:
                break

    def fence_if_needed(self) -> bool:
        """Whether work has begun to escape the clock, which it no longer can."""
        return False

    def sample_ms(self, clock: str, snapshot: Snapshot | None = None) -> float:
        """One run of a runner that has been restored."""
        run = self._timed(clock)
        self.waited()
        start = time.perf_counter()
        run()
        elapsed_ms, self.waited_ms = (time.perf_counter() - start) * 1e3, self.waited()
        if snapshot:
            snapshot.locate()
            snapshot.take()
        return self.runner.readings.clocks_ms[clock] if self.runner.readings else elapsed_ms

    def _timed(self, clock: str) -> Callable[[], object]:
        return self.runner.before_pass(clock) if clock in self.runner.passes else self.runner.run


class DeviceStopwatch(Stopwatch):
    """The device's own clock behind a blocking kernel, so that the host's launch latency stays out."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._device = runner.device
        self._call_s = 0.0
        self._blocker_s: float | None = None

    def warm_up(self, beat: Callable[[], None]) -> None:
        super().warm_up(beat)
        self._blocker_s = BLOCKER_FACTOR * self._call_s + BLOCKER_SLACK_S
        if not self.runner.variant.runs_host_code:
            return
        if self.runner.own_streams:
            self.fence()
        # A variant that waits for the GPU, or queues more than the driver holds, makes the blocker give up.
        beat()
        if all(self._probe(self.runner.run, self.other_streams)[1] for _ in range(2)):
            self.synchronises, self._blocker_s = True, None
        beat()
        self.fence_if_needed()

    def fence_if_needed(self) -> bool:
        watched = self.runner.variant.runs_host_code and not (self.other_streams or self._device.has_one_queue)
        if watched and all(self._escapes_the_events() for _ in range(CONFIRMATIONS)):
            self.fence()
        return watched and self.other_streams

    def fence(self) -> None:
        self.other_streams = True
        if not self._device.can_fence:
            self._blocker_s = None

    def _escapes_the_events(self) -> bool:
        """Whether the time grows when every stream is made to start after the first event and end before the second."""

        def growth_ms(run: Callable[[], None], probes: int) -> tuple[float, float]:
            pairs = [(self._probe(run, False)[0], self._probe(run, True)[0]) for _ in range(probes)]
            plain, fenced = map(min, zip(*pairs, strict=True))
            return plain, fenced - plain

        plain, growth = growth_ms(self.runner.run, 1 if self.run_s > SLOW_RUN_S else PROBES)
        fence_cost = growth_ms(lambda: None, PROBES)[1]
        noise = FENCE_NOISE_MS if self._device.can_fence and self._blocker_s else HOST_FENCE_NOISE_MS
        host_cost = 0.0 if self._device.can_fence else self._call_s * 1e3
        return growth > fence_cost + host_cost + noise + FENCE_NOISE_SHARE * plain

    def _probe(self, run: Callable[[], None], fenced: bool) -> tuple[float, bool]:
        self.runner.restore()
        self._device.flush_cache()
        self._device.synchronise()
        return self._device.time_ms(run, self._blocker_s if self._device.can_fence or not fenced else None, fenced)

    def sample_ms(self, clock: str, snapshot: Snapshot | None = None) -> float:
        timed, stream = self._timed(clock), 0
        # A launch takes a little longer on some streams than on others, so a plain kernel gets each in turn.
        if clock != "end_to_end" and not self.runner.variant.runs_host_code:
            stream = self._device.next_stream()
            timed = self.runner.on_stream(stream)
        if clock != "hot":
            self._device.flush_cache()
        self._device.synchronise()
        self.waited()
        if clock == "end_to_end":
            return self._end_to_end_ms(snapshot)

        def run() -> None:
            start = time.perf_counter()
            timed()
            if clock == COLD and self._blocker_s:
                self.host_ms = (time.perf_counter() - start) * 1e3
            if snapshot:
                snapshot.locate()

        at_stop = snapshot.take if snapshot else None
        elapsed_ms = self._device.time_ms(run, self._blocker_s, self.other_streams, at_stop, stream)[0]
        self.waited_ms = self.waited()
        return elapsed_ms

    def _end_to_end_ms(self, snapshot: Snapshot | None) -> float:
        start = time.perf_counter()
        self.runner.run()
        self._call_s = time.perf_counter() - start
        self._device.synchronise()
        elapsed_ms, self.waited_ms = (time.perf_counter() - start) * 1e3, self.waited()
        if snapshot:
            snapshot.locate()
            snapshot.take()
        return elapsed_ms


def stopwatch_for(runner: Runner) -> Stopwatch:
    return DeviceStopwatch(runner) if runner.device.has_clock else Stopwatch(runner)
