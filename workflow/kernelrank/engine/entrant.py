"""One point of one variant as it takes its turns, and the samples that it gathers."""

import math
import random
import statistics
from dataclasses import dataclass

from kernelrank.config.variant import Variant
from kernelrank.device import devices
from kernelrank.engine.bench import Bench
from kernelrank.engine.player import Habits
from kernelrank.formats.measurements import Samples
from kernelrank.store.points import Facts
from kernelrank.timing import bursts

# Short turns make many rounds, which is what cancels drift; five samples give a turn a median that ignores an outlier.
TURN_S, MAX_SAMPLES_PER_TURN = 0.01, 5
# The clocks that are only shown need less precision than the one that ranks.
MAX_SAMPLES_OF_OTHER_CLOCKS = 2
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
    def __init__(self, bench: Bench, variant: Variant, label: str, all_clocks: bool, twin: bool) -> None:
        self.bench, self.variant, self.label = bench, variant, label
        self.on_device = devices.named(variant.device).has_clock
        self.player = bench.open(variant, label, twin)
        self.run_s, self.habits = self.player.warm_up()
        bench.check_untouched(variant)
        self.clock = bench.study.rank_by if self.on_device else "end_to_end"  # the one that ranks
        self._others = [clock for clock in variant.clocks if clock != self.clock and all_clocks and self.on_device]
        if variant.dialect.gradients:
            self._others[:0] = self.player.passes()
        self._collect_ms: float | None = None
        self.proven = False  # it has been checked and audited in earlier rounds of this process
        self.start_over()

    @classmethod
    def enter(
        cls, bench: Bench, variant: Variant, label: str, all_clocks: bool, twin: bool = False
    ) -> "Entrant | None":
        """Set the variant up and warm it. None if that fails."""
        with bench.attempt(variant, label, "while being timed"):
            return cls(bench, variant, label, all_clocks, twin)
        return None

    def start_over(self) -> None:
        self.samples = Samples(point=self.label, host_only=not self.on_device, **vars(self.habits))
        self.samples.collect_ms = self._collect_ms
        self.void = False  # its habits have changed since the first of these samples
        self._turns = 0

    def note(self, habits: Habits) -> None:
        self.void |= habits != self.habits
        self.habits = habits

    @property
    def failed(self) -> bool:
        return self.label in self.bench.task.failures.get(self.variant.name, {})

    @property
    def ranked_ms(self) -> list[float]:
        return [sample for turn in self.samples.on(self.bench.study.rank_by) for sample in turn]

    def turn(self, last: bool, length_s: float = TURN_S) -> float | None:
        if self.failed:
            return None
        self._turns += 1
        bench, checked = self.bench, (last or self._turns in CHECKED_TURNS) and not self.proven
        with bench.attempt(self.variant, self.label, "while being timed"):
            self._sample(checked, length_s)
            if checked and bench.case:
                bench.verify(self.variant, bench.case)
            else:  # the buffers are shared, so damage must be pinned on its cause at once
                bench.check_untouched(self.variant)
            return statistics.median(self.samples.on(bench.study.rank_by)[-1])
        return None

    def _sample(self, checked: bool, length_s: float) -> None:
        count = samples_in_turn(self.run_s, length_s, self.clock == "end_to_end" or self.habits.has_hosts_noise)
        runs = Runs.of(self.clock, self._others, count, self.on_device)
        if runs.warm_ups and random.getrandbits(1):  # or a cost at every nth call could always fall on the warm-up
            runs = Runs([self.clock, *runs.clocks], runs.warm_ups + 1)
        kept = random.choice(runs.places(self.clock)) if checked else None  # the run that is checked is one that ranks
        sampled = self.player.sample(runs.clocks, kept)
        for clock in (*self._others, self.clock):
            self.keep(clock, [sampled.times_ms[place] for place in runs.places(clock)])
        if readings := sampled.readings:
            self.samples.conditions = readings.conditions
            for clock in readings.clocks_ms.keys() - {self.clock}:
                self.keep(clock, [readings.clocks_ms[clock]])
            for name, series in readings.series.items():
                self.samples.metrics.setdefault(name, []).append(series)
        self.note(sampled.habits)
        if sampled.collect_ms is not None:
            self.samples.collect_ms = self._collect_ms = min(sampled.collect_ms, self._collect_ms or math.inf)

    def count_bursts(self) -> None:
        """If some calls cost far more than most, its time becomes the mean of calls that follow each other."""
        on_host = self.clock == "end_to_end" or self.habits.has_hosts_noise
        if self.failed or self.variant.starts_programs or not bursts.is_uneven(self.ranked_ms, on_host):
            return
        mean_s, typical_ms = statistics.fmean(self.ranked_ms) / 1e3, statistics.median(self.ranked_ms)
        length = max(MIN_STRETCH, min(MAX_STRETCH, int(STRETCH_S / mean_s)))
        times_ms, preempted = list[float](), list[bool]()
        with self.bench.attempt(self.variant, self.label, "while being timed"):
            for _ in range(bursts.STRETCHES if length * mean_s <= self.bench.study.time_budget_s + STRETCH_S else 0):
                sampled = self.player.sample([self.clock] * length)
                times_ms, preempted = times_ms + sampled.times_ms, preempted + sampled.preempted
                if len(times_ms) > length and not bursts.is_uneven(times_ms, on_host):
                    times_ms = []
                    break
            self.bench.check_untouched(self.variant)
            found = bursts.means(times_ms, preempted, on_host) if times_ms else []
            if found and bursts.exceeds(min(found), typical_ms, on_host):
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

    def keep(self, clock: str, samples_ms: list[float]) -> None:
        # Six digits are finer than any clock here. No clock reads zero, but a ratio could not survive one that did.
        self.samples.rounds_ms.setdefault(clock, []).append([max(float(f"{ms:.6g}"), 1e-6) for ms in samples_ms])
