"""Energy per run, from the card's energy counter while a variant runs back to back."""

import time

from kernelrank.measure.gpu import claims
from kernelrank.measure.gpu.monitor import energy_j
from kernelrank.measure.runner import InProcessRunner
from kernelrank.measure.timing.entrant import Entrant

# The counter moves in steps, up to 100 ms apart, so the window runs from one step to a later one.
MIN_WINDOW_S, GIVE_UP_S = 0.18, 0.6
# Queued at a time, so that the GPU stays busy while the counter is read.
BATCH_S, MAX_BATCH = 0.008, 500


def measure(entrant: Entrant) -> None:
    runner, run_s = entrant.stopwatch.runner, entrant.stopwatch.run_s
    if not (isinstance(runner, InProcessRunner) and runner.variant.uses_cupy) or run_s > MIN_WINDOW_S:
        return
    card = claims.claimed_card()
    last = energy_j(card)
    batch = max(1, min(MAX_BATCH, int(BATCH_S / run_s)))
    steps: list[tuple[float, float, int]] = []  # (time, joules, runs)
    with entrant.bench.attempt(entrant.variant, entrant.label, "while running back to back"):
        runs, deadline = 0, time.perf_counter() + GIVE_UP_S
        runner.restore()
        while last is not None and time.perf_counter() < deadline:
            entrant.bench.beat()
            for _ in range(batch):
                if runner.needs_restore:
                    runner.restore()
                runner.run()
            joules, read_at = energy_j(card), time.perf_counter()
            runner.wait()
            if joules is not None and joules != last:
                steps.append((read_at, joules, runs))
                if read_at - steps[0][0] >= MIN_WINDOW_S:
                    seconds, used, done = (end - begin for begin, end in zip(steps[0], steps[-1], strict=True))
                    entrant.samples.energy_j, entrant.samples.power_w = used / done, used / seconds
                    break
            runs, last = runs + batch, joules
        runner.check_untouched()
