"""What a worker runs while a profiler or a sanitizer watches it."""

import time
from contextlib import AbstractContextManager, nullcontext

from kernelrank.formats.profile import DOMAIN, MARK, iteration_range
from kernelrank.measure.bench import Bench
from kernelrank.measure.gpu.device import device
from kernelrank.measure.runner import Runner
from kernelrank.measure.worker.task import TIMING_SEED

# Enough for a median of each kernel; a slow variant or a long sweep gets fewer, to keep its trace small.
MAX_ITERATIONS, MAX_SWEEP_ITERATIONS, TRACED_S = 10, 3, 0.1


def _iterate(bench: Bench, runner: Runner, iteration: AbstractContextManager[object], most: int) -> None:
    runner.run_once()  # it may compile
    bench.beat(limited=False)
    with bench.turn.alone() if bench.turn else nullcontext():
        bench.beat()
        start = time.perf_counter()
        runner.run_once()
        for _ in range(max(1, min(most, int(TRACED_S / (time.perf_counter() - start))))):
            bench.beat()
            runner.restore()
            if bench.study.rank_by != "hot":
                device().flush_l2()
            runner.wait()
            with iteration:
                runner.run()
            runner.wait()
        bench.beat(limited=False)


def trace(bench: Bench) -> None:
    """Only the innermost range holds the variant's own work; restoring and flushing lie outside it."""
    import nvtx

    variant = bench.variants[0]
    most = MAX_ITERATIONS if len(variant.points) <= MAX_ITERATIONS else MAX_SWEEP_ITERATIONS
    with nvtx.annotate(f"variant {variant.name}", domain=DOMAIN):
        for size in variant.sizes:
            bench.use(size, TIMING_SEED)
            with nvtx.annotate(f"size {size}", domain=DOMAIN):
                for label in bench.points(variant):
                    with bench.attempt(variant, label, "under nsys"):
                        runner = bench.open(variant, label).runner
                        _iterate(bench, runner, nvtx.annotate(iteration_range(size, label), domain=DOMAIN), most)
    if bench.turn:
        bench.turn.stop_sharing()


def count(bench: Bench) -> None:
    """One run of each point at the largest size, each after a marker kernel."""
    variant, runtime = bench.variants[0], device().runtime
    bench.use(bench.study.largest_size(variant), TIMING_SEED)
    for label in bench.points(variant):
        with bench.attempt(variant, label, "under ncu"):
            runner = bench.open(variant, label).runner
            runner.run_once()
            if bench.turn:  # to the end, since only one ncu at a time can hold the card's counters
                bench.beat(limited=False)
                bench.turn.keep_alone()
                bench.beat()
            runner.restore()
            runner.wait()
            runtime.profilerStart()
            try:
                device().kernels.kernel(MARK)(grid=1, block=1, stream=0)
                runner.run()
                runner.wait()
            finally:
                runtime.profilerStop()


def exercise(bench: Bench) -> None:
    """One run at each of a few small sizes, since a sanitizer slows a kernel many times over."""
    variant = bench.variants[0]
    for size in bench.task.sizes:
        bench.use(size, TIMING_SEED)
        for label in bench.points(variant):
            with bench.attempt(variant, label, "under compute-sanitizer"):
                bench.open(variant, label).exercise()
