"""One point of one variant as it takes its turns, and the samples that it gathers."""

import contextlib
import statistics

from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Samples
from kernelrank.measure.bench import Bench
from kernelrank.measure.gpu import claims
from kernelrank.measure.gpu.monitor import Monitor
from kernelrank.measure.runner import StandaloneRunner
from kernelrank.measure.timing.stopwatch import Stopwatch, stopwatch_for

# Short turns make many rounds, which is what cancels drift; five samples give a turn a median that ignores an outlier.
TURN_S, MAX_SAMPLES_PER_TURN = 0.01, 5
# The clocks that are only shown need less precision than the one that ranks.
MAX_SAMPLES_OF_OTHER_CLOCKS = 2


class Entrant:
    def __init__(self, bench: Bench, variant: Variant, label: str, stopwatch: Stopwatch, all_clocks: bool) -> None:
        self.bench, self.variant, self.label, self.stopwatch = bench, variant, label, stopwatch
        self._all_clocks = all_clocks
        self.samples = Samples(
            point=label,
            host_only=not variant.uses_cupy,
            synchronises=stopwatch.synchronises,
            other_streams=stopwatch.other_streams,
        )

    @classmethod
    def enter(cls, bench: Bench, variant: Variant, label: str, all_clocks: bool) -> "Entrant | None":
        """Set the variant up and warm it. None if that fails."""
        with bench.attempt(variant, label, "while being timed"):
            stopwatch = stopwatch_for(bench.open(variant, label))
            stopwatch.warm_up(bench.beat)
            stopwatch.runner.check_untouched()
            return cls(bench, variant, label, stopwatch, all_clocks)
        return None

    def twin(self) -> "Entrant":
        return Entrant(self.bench, self.variant, self.label, self.stopwatch, all_clocks=False)

    @property
    def failed(self) -> bool:
        return self.label in self.bench.task.failures.get(self.variant.name, {})

    @property
    def ranked_ms(self) -> list[float]:
        return [sample for turn in self.samples.on(self.bench.study.rank_by) for sample in turn]

    def turn(self, last: bool) -> float | None:
        if self.failed:
            return None
        runner = self.stopwatch.runner
        with self.bench.attempt(self.variant, self.label, "while being timed"):
            if isinstance(runner, StandaloneRunner):
                self._run_program(runner)
            else:
                self._sample()
            if last:
                self.bench.verify(runner)
            else:  # the buffers are shared, so damage must be pinned on its cause at once
                runner.check_untouched()
            return statistics.median(self.samples.on(self.bench.study.rank_by)[-1])
        return None

    def _sample(self) -> None:
        clocks = self.stopwatch.clocks
        ranking = self.bench.study.rank_by if len(clocks) > 1 else clocks[0]
        count = max(1, min(MAX_SAMPLES_PER_TURN, int(TURN_S / max(self.stopwatch.run_s, 1e-9))))
        # `hot` must follow a run of the same variant, and the run that is checked last is one that ranks.
        others = [clock for clock in reversed(clocks) if clock != ranking] if self._all_clocks else []
        if len(clocks) > 1 and not others:
            self.stopwatch.sample_ms(ranking)
        for clock in (*others, ranking):
            self.bench.beat()
            repeats = count if clock == ranking else min(count, MAX_SAMPLES_OF_OTHER_CLOCKS)
            self._keep(clock, [self.stopwatch.sample_ms(clock) for _ in range(repeats)])

    def _run_program(self, runner: StandaloneRunner) -> None:
        monitor = Monitor(claims.claimed_card()) if self.bench.task.has_gpu and not self.variant.on_cpu else None
        runner.restore()
        with monitor or contextlib.nullcontext():
            runner.run()
        self.samples.conditions = monitor.conditions() if monitor else None
        self._keep("end_to_end", [runner.wall_ms])
        if (rank_by := self.bench.study.rank_by) in self.variant.metrics:
            self._keep(rank_by, [runner.time_ms(rank_by)])
        for name, series in runner.series.items():
            self.samples.metrics.setdefault(name, []).append(series)

    def _keep(self, clock: str, samples_ms: list[float]) -> None:
        # Six digits are finer than any clock here. No clock reads zero, but a ratio could not survive one that did.
        self.samples.rounds_ms.setdefault(clock, []).append([max(float(f"{ms:.6g}"), 1e-6) for ms in samples_ms])
