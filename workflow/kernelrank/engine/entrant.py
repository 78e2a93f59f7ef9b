"""One point of one variant as it takes its turns, and the samples that it gathers."""

import math
import random
import statistics
from dataclasses import dataclass

from kernelrank.config.model import COLD, STEADY
from kernelrank.config.variant import Variant
from kernelrank.device import devices
from kernelrank.engine import replays
from kernelrank.engine.bench import Bench
from kernelrank.engine.player import Habits
from kernelrank.engine.worker import RedoError
from kernelrank.formats.measurements import Samples, Screened
from kernelrank.store.points import Facts
from kernelrank.timing import bursts
from kernelrank.timing.steady import FEW_CALLS, MAX_CALLS

# Short turns make many rounds, which is what cancels drift; five samples give a turn a median that ignores an outlier.
TURN_S, MAX_SAMPLES_PER_TURN = 0.01, 5
# The clocks that are only shown need less precision than the one that ranks.
MAX_SAMPLES_OF_OTHER_CLOCKS, TURNS_OF_OTHER_CLOCKS = 2, 5
MAX_REPLAYS_PER_TURN = 3
# What no round shows: a time's standard deviation from one run to the next, as a share and in ms.
SPREAD = {STEADY: (0.002, 0.00001), COLD: (0.002, 0.00005), "end_to_end": (0.002, 0.00005)}
# One run, chosen at random, is checked in each of these turns and in the last. A variant cannot tell which.
CHECKED_TURNS = (2, 3, 5)
# The calls in one stretch, of a variant whose times are uneven.
STRETCH_S, MIN_STRETCH, MAX_STRETCH = 0.04, 16, 256


def samples_in_turn(run_s: float, length_s: float, includes_host: bool) -> int:
    """A time that includes the host's never gets a short turn, since the host takes several runs to wake fully."""
    length_s = max(length_s, TURN_S) if includes_host else length_s
    return max(1, min(MAX_SAMPLES_PER_TURN, int(length_s / max(run_s, 1e-9))))


@dataclass(frozen=True)
class Runs:
    """The clock of each run in one turn. The first runs find a process that has only just woken, and cold caches."""

    clocks: list[str]
    warm_ups: int

    @classmethod
    def of(cls, ranking: str, others: list[str], count: int, on_gpu: bool) -> "Runs":
        """`count` runs rank. One that fills a turn alone hardly feels the waking, so it needs no extra run."""
        shown = [clock for clock in others for _ in range(min(count, MAX_SAMPLES_OF_OTHER_CLOCKS))]
        if count == 1 and (shown or not on_gpu):
            return cls([*reversed(shown), ranking], 0)
        return cls([ranking] * (1 + count) + shown, 1)

    def places(self, clock: str) -> list[int]:
        return [place for place, each in enumerate(self.clocks) if each == clock and place >= self.warm_ups]


class Entrant:
    def __init__(self, bench: Bench, variant: Variant, label: str, all_clocks: bool, twin: bool, ranked: bool) -> None:
        self.bench, self.variant, self.label, self._is_ranked = bench, variant, label, ranked
        self.on_device = devices.named(variant.device).has_clock
        self.player = bench.open(variant, label, twin)
        self.run_s, self.habits = self.player.warm_up()
        bench.check_untouched(variant)
        # The clock of the runs that are checked, audited and searched for bursts. A graph only adds to those.
        self._own = bench.study.clock_of(variant.name)
        self._ranking = COLD if self._own == STEADY else self._own
        self.clock = self._ranking if self.on_device else "end_to_end"
        shown = variant.clocks if all_clocks and self.on_device else ()
        self._others = [clock for clock in shown if clock not in (self.clock, STEADY)]
        self.graph: replays.Proven | None = None
        self._uncaptured = ""
        if variant.dialect.gradients:
            self._others[:0] = self.player.passes()
        self._collect_ms: float | None = None
        self.proven = False  # it has been checked and audited in earlier rounds of this process
        self.start_over()

    @classmethod
    def enter(
        cls, bench: Bench, variant: Variant, label: str, all_clocks: bool, twin: bool = False, ranked: bool = True
    ) -> "Entrant | None":
        """Set the variant up and warm it. None if that fails. Unless it is `ranked`, its time only chooses a point."""
        entrant, had_failed = None, variant.name in bench.task.uncaptured
        with bench.attempt(variant, label, "while being timed"):
            entrant = cls(bench, variant, label, all_clocks, twin, ranked)
        is_wanted = STEADY in variant.clocks and (all_clocks or bench.study.rank_by == STEADY)
        if entrant and entrant.on_device and is_wanted:
            entrant._uncaptured = entrant._capture()
            if variant.name in bench.task.uncaptured and not had_failed and bench.hosted(variant):
                return cls.enter(bench, variant, label, all_clocks, twin, ranked)
            entrant.start_over()
        return None if entrant is None or entrant.failed else entrant

    def _capture(self) -> str:
        """Returns why it has no graph."""
        bench, variant, new = self.bench, self.variant, None
        with bench.attempt(variant, self.label, "while being timed"):
            sampled = self.player.sample([COLD], 0)  # this shows whether what it returns needs a copy
            self.habits = sampled.habits
            reason = bench.task.uncaptured.get(variant.name) or self.habits.obstacle or self.player.uncapturable()
        if self.failed or reason:
            return "" if self.failed else reason
        if bench.size_name in bench.task.cramped:
            return replays.NO_ROOM
        bench.has_graphs = bool(bench.pool)
        if self._is_ranked and not (new := replays.other_case(bench, bench.task.prepares.get(variant.name, ()))):
            return replays.RESHAPED
        with bench.attempt_in_graph(variant):
            most_calls = MAX_CALLS if bench.study.rank_by == STEADY else FEW_CALLS
            self.graph = (
                replays.prove(bench, variant, self.player, new, most_calls)
                if new
                else replays.sketch(bench, variant, self.player, sampled.times_ms[0])
            )
        return bench.task.uncaptured.get(variant.name, "")

    def leave_graph(self, reason: str) -> None:
        if self.graph:
            self.graph, self._uncaptured = None, reason
            self.samples.rounds_ms.pop(STEADY, None)
            self.samples.uncaptured, self.samples.calls = reason, 0

    def start_over(self) -> None:
        self.samples = Samples(point=self.label, host_only=not self.on_device, **vars(self.habits))
        self.samples.uncaptured, self.samples.calls = self._uncaptured, self.graph.calls if self.graph else 0
        self.samples.spread = dict(SPREAD) if STEADY in self.variant.clocks and self.on_device else {}
        self.samples.collect_ms = self._collect_ms
        self.void = False  # its habits have changed since the first of these samples
        self._turns = 0

    def note(self, habits: Habits) -> None:
        if habits != self.habits:
            self.void = True
            self.leave_graph(habits.obstacle or "what it returns changes from call to call")
        self.habits = habits

    @property
    def failed(self) -> bool:
        return self.label in self.bench.task.failures.get(self.variant.name, {})

    @property
    def has_hosts_noise(self) -> bool:
        return self.clock == "end_to_end" or self.habits.has_hosts_noise

    @property
    def ranked_ms(self) -> list[float]:
        """Of its single runs."""
        return [sample for turn in self.samples.on(self._ranking) for sample in turn]

    def screened(self, dropped: bool) -> Screened:
        in_stream_ms = statistics.median(self.ranked_ms)
        in_graph = [ms for turn in self.samples.rounds_ms.get(STEADY, ()) for ms in turn]
        if in_graph:
            return Screened(statistics.median(in_graph), len(in_graph), dropped, in_stream_ms)
        return Screened(in_stream_ms, len(self.ranked_ms), dropped)

    def turn(self, last: bool, length_s: float = TURN_S, by_graph: bool = True) -> float | None:
        """Its median in this turn. Without `by_graph`, that is of its single runs even if it has a graph."""
        if self.failed:
            return None
        self._turns, median_ms = self._turns + 1, None
        bench, checked = self.bench, (last or self._turns in CHECKED_TURNS) and not self.proven
        by_graph &= bench.study.rank_by == STEADY
        if self.graph and by_graph and not self._needs_single_runs(checked):
            return self._replay(self.graph, checked, length_s) or statistics.median(self.ranked_ms)
        with bench.attempt(self.variant, self.label, "while being timed"):
            self._sample(checked, length_s)
            if checked and bench.case:
                bench.verify(self.variant, bench.case)
            else:  # the buffers are shared, so damage must be pinned on its cause at once
                bench.check_untouched(self.variant)
            median_ms = statistics.median(self.samples.on(self._ranking)[-1])
        if median_ms and self.graph and self._is_due(STEADY):
            replayed_ms = self._replay(self.graph, checked, length_s)
            return replayed_ms if replayed_ms and by_graph else median_ms
        return median_ms

    def _needs_single_runs(self, checked: bool) -> bool:
        """Beside the replays that rank. Only single runs show a burst of host code, or a trick that fools a graph."""
        if not self._is_ranked:
            return self._turns == 1
        return checked or self.variant.runs_host_code or any(map(self._is_due, (COLD, *self._others)))

    def _is_due(self, clock: str) -> bool:
        of_targets = (target.clock for target in self.bench.study.targets)
        return self._turns <= TURNS_OF_OTHER_CLOCKS or clock in (self._own, *of_targets)

    def _replay(self, graph: replays.Proven, checked: bool, length_s: float) -> float | None:
        bench, count = self.bench, samples_in_turn(graph.calls * graph.call_ms / 1e3, length_s / 4, False)
        with bench.attempt_in_graph(self.variant):
            kept = random.randrange(graph.calls) if checked else None
            self.keep(STEADY, self.player.replay(graph.name, min(count, MAX_REPLAYS_PER_TURN), kept))
            if checked and bench.case:
                bench.verify(self.variant, bench.case)
            else:
                bench.check_untouched(self.variant)
            return statistics.median(self.samples.on(STEADY)[-1])
        if bench.hosted(self.variant):
            raise RedoError
        self.leave_graph(bench.task.uncaptured[self.variant.name])
        return None

    def _sample(self, checked: bool, length_s: float) -> None:
        count = samples_in_turn(self.run_s, length_s, self.has_hosts_noise)
        if self.graph and self.bench.study.rank_by == STEADY and not self.variant.runs_host_code:
            count = min(count, MAX_SAMPLES_OF_OTHER_CLOCKS)  # host code gets more, in which bursts can show
        others = list(filter(self._is_due, self._others))
        runs = Runs.of(self.clock, others, count, self.on_device)
        if runs.warm_ups and random.getrandbits(1):  # or a cost at every nth call could always fall on the warm-up
            runs = Runs([self.clock, *runs.clocks], runs.warm_ups + 1)
        kept = random.choice(runs.places(self.clock)) if checked else None  # the run that is checked is one that ranks
        sampled = self.player.sample(runs.clocks, kept)
        for clock in (*others, self.clock):
            self.keep(clock, [sampled.times_ms[place] for place in runs.places(clock)])
        if readings := sampled.readings:
            self.samples.conditions = readings.conditions
            for clock in readings.clocks_ms.keys() - {self.clock}:
                self.keep(clock, [readings.clocks_ms[clock]])
            for name, series in readings.series.items():
                self.samples.metrics.setdefault(name, []).append(series)
        self.note(sampled.habits)
        self.samples.host_ms += filter(None, [sampled.host_ms and float(f"{sampled.host_ms:.3g}")])
        if sampled.collect_ms is not None:
            self.samples.collect_ms = self._collect_ms = min(sampled.collect_ms, self._collect_ms or math.inf)

    def count_bursts(self) -> None:
        """If some calls cost far more than most, its time becomes the mean of calls that follow each other."""
        on_host = self.has_hosts_noise
        if self.failed or self.variant.starts_programs or not bursts.is_uneven(self.ranked_ms, on_host):
            return
        mean_s, typical_ms = statistics.fmean(self.ranked_ms) / 1e3, statistics.median(self.ranked_ms)
        length = max(MIN_STRETCH, min(MAX_STRETCH, int(STRETCH_S / mean_s)))
        times_ms, preempted = list[float](), list[bool]()
        with self.bench.attempt(self.variant, self.label, "while being timed"):
            for _ in range(bursts.STRETCHES if length * mean_s <= self.bench.study.time_budget_s + STRETCH_S else 0):
                sampled = self.player.sample([self.clock] * length, None, False, on_host)
                times_ms += sampled.times_ms
                preempted += map(bursts.was_preempted, sampled.times_ms, sampled.waited_ms)
                if len(times_ms) > length and not bursts.is_uneven(times_ms, on_host):
                    times_ms = []
                    break
            self.bench.check_untouched(self.variant)
            found = bursts.means(times_ms, preempted, on_host) if times_ms else []
            if found and bursts.exceeds(min(found), typical_ms, on_host):
                self.leave_graph("some of its calls take far longer than others")
                self.start_over()
                self.samples.typical_ms = typical_ms
                for ms in found:
                    self.keep(self.clock, [ms])

    def measure_energy(self) -> None:
        bench, params = self.bench, self.variant.labelled_points[self.label]
        with bench.attempt(self.variant, self.label, "while running back to back"):
            store = bench.store(self.variant)
            if not (energy := store.of(params).energy.get(bench.size_name)) and (energy := self.player.energy()):
                store.add(Facts(params, energy={bench.size_name: energy}))
            self.samples.energy_j, self.samples.power_w = energy or (None, None)
            bench.check_untouched(self.variant)

    def time_sites(self) -> None:
        with self.bench.attempt(self.variant, self.label, "while its sites were timed"):
            self.samples.host_savings_ms = self.player.host_savings_ms()

    def keep(self, clock: str, samples_ms: list[float]) -> None:
        # Six digits are finer than any clock here. No clock reads zero, but a ratio could not survive one that did.
        self.samples.rounds_ms.setdefault(clock, []).append([max(float(f"{ms:.6g}"), 1e-6) for ms in samples_ms])
