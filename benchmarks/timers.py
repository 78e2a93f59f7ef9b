"""kernelrank's timing beside NVBench's and triton.testing.do_bench's, in one run on one GPU.

pip install cuda-bench triton && python benchmarks/timers.py
"""

import contextlib
import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelrank.analysis import ranking
from kernelrank.analysis.standings import Standings
from kernelrank.checking.problem import TIMING_SEED
from kernelrank.config.model import COLD, STEADY, Study
from kernelrank.config.variant import Site, Variant
from kernelrank.device import claims, machine
from kernelrank.engine.bench import Bench
from kernelrank.engine.sizes import THOROUGH, time_size
from kernelrank.engine.task import Task
from kernelrank.formats.measurements import Check, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.kinds import load_studies
from kernelrank.kinds.cuda import CudaVariant
from kernelrank.kinds.cuda.runner import KernelRunner

KERNELS = ("coalesced_1d", "strided_2d", "vec4")
FRESH_PROCESSES, TRIALS, PLANTED_PERCENT = 3, 100, 3

Medians = dict[str, float]  # "kernel size" -> µs


def embedding() -> Study:
    study = load_studies(only=["embedding"])["embedding"]
    variants = {name: study.variants[name] for name in KERNELS}
    variants["vec4"] = dataclasses.replace(variants["vec4"], points=[{"BLOCK": 256}])
    return dataclasses.replace(study, variants=variants, baseline=KERNELS[0], rank_by=COLD)


@contextlib.contextmanager
def task_for(study: Study) -> Iterator[Task]:
    arch = machine.describe().arch or ""
    with tempfile.TemporaryDirectory() as folder:
        builds = {name: v.build(Site(arch, Path(folder, name), Path(folder))) for name, v in study.variants.items()}
        task = Task(study, builds, folder, "cuda")
        yield task
        assert not task.failures, task.failures


def bench_at(task: Task, size: str) -> Bench:
    bench = Bench(task, size)
    bench.use(TIMING_SEED)
    bench.load_for(task.variants)
    return bench


def timed(bench: Bench) -> Standings:
    """What the engine does at one size, without the energy and the other clocks, as the other timers do."""
    pace = dataclasses.replace(THOROUGH, with_extras=False, all_clocks=False)
    timing = Timing(sizes={bench.size_name: time_size(bench, list(bench.study.variants), pace)})
    return Standings(bench.study, Measurements(timing, {name: Check({}) for name in bench.study.variants}))


@dataclasses.dataclass
class Timer:
    medians: Medians = dataclasses.field(default_factory=dict)
    seconds: float = 0.0

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start


def with_kernelrank(bench: Bench, timer: Timer) -> None:
    standings, size = timed(bench), bench.size_name
    timer.seconds += standings.measured.timing.sizes[size].seconds
    timer.medians |= {
        f"{name} {size}": median.value * 1e3 for name in KERNELS if (median := standings.time(name, size))
    }


def with_all_three(task: Task) -> tuple[Timer, Timer, Timer]:
    """Size by size, so that all time the same buffers at about the same time. NVBench must drive the loop."""
    import cuda.bench
    from cuda.bench.results import BenchmarkResult
    from triton.testing import do_bench

    ours, nvbench, triton = Timer(), Timer(), Timer()
    benches: list[Bench] = []
    cases = [f"{name} {size}" for size in task.study.sizes for name in KERNELS]
    do_bench(lambda: None, warmup=1, rep=1)  # its own start-up is not measuring

    def measure(state: Any) -> None:
        name, size = (case := state.get_string("case")).split()
        if not benches or benches[0].size_name != size:
            benches[:] = [bench_at(task, size)]
            with_kernelrank(benches[0], ours)
        runner = benches[0].open(task.study.variants[name], "").runner
        assert isinstance(runner, KernelRunner)
        launch = runner.on_stream(state.get_stream().addressof())
        runner.wait()
        with nvbench.measuring():
            state.exec(lambda _: launch())
        with triton.measuring():
            triton.medians[case] = do_bench(runner.run, return_mode="median") * 1e3

    cuda.bench.register(measure).add_string_axis("case", cases)
    output = Path(task.scratch, "nvbench.json")
    cuda.bench.run_all_benchmarks(["nvbench", "--devices", "0", "--quiet", "--jsonbin", str(output)])
    states = BenchmarkResult.from_json(output)["measure"]
    for case, state in zip(cases, states, strict=True):
        if (median_s := state.center(statistics.median)) is None:
            sys.exit(f"NVBench kept no sample of {case}, as happens on a card that is throttled. See nvidia-smi.")
        nvbench.medians[case] = median_s * 1e6
    return ours, nvbench, triton


def padded(study: Study, name: str, percent: int) -> Variant:
    """A kernel that does `percent` of its work twice."""
    model = study.variants[KERNELS[0]]
    assert isinstance(model, CudaVariant)
    source = "benchmarks/padded.cu"
    launch = dataclasses.replace(model.launches[0], source=source, threads=[f"tokens * dim * {100 + percent} / 100"])
    return dataclasses.replace(model, name=name, source=source, launches=[launch])


def trials(study: Study, size: str, percent: int) -> tuple[int, float]:
    """How often the two get different ranks, the right way round if there is one, and their median ratio."""
    variants = {"first": padded(study, "first", 0), "second": padded(study, "second", percent)}
    separated, ratios = 0, []
    with task_for(dataclasses.replace(study, variants=variants, baseline="first", rank_by=STEADY)) as task:
        bench = bench_at(task, size)
        for _ in range(TRIALS):
            standings = timed(bench)
            times = {name: median for name in variants if (median := standings.time(name, size))}
            ranks = ranking.ranks(times, standings.margin(size))
            separated += ranks["second"] > ranks["first"] if percent else ranks["second"] != ranks["first"]
            ratios.append(times["second"].value / times["first"].value)
    return separated, statistics.median(ratios)


def show(what: str, target: str, actual: str, met: bool) -> None:
    print(f"| {what} | {target} | {actual} | {'pass' if met else 'fail'} |", flush=True)


def compare_timers(study: Study) -> None:
    with task_for(study) as task:
        (ours, our_s), (nvbench, nvbench_s), (triton, triton_s) = map(dataclasses.astuple, with_all_three(task))
    again = [sys.executable, __file__, "--medians"]
    fresh = [json.loads(subprocess.check_output(again)) for _ in range(FRESH_PROCESSES)]
    ranges = {case: max(run[case] for run in fresh) / min(run[case] for run in fresh) - 1 for case in ours}
    print("| Kernel and size | kernelrank, µs | NVBench, µs | do_bench, µs | Against NVBench | Across processes |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for case, value in ours.items():
        print(
            f"| {case} | {value:.2f} | {nvbench[case]:.2f} | {triton[case]:.2f} | "
            f"{value / nvbench[case] - 1:+.2%} | {ranges[case]:.2%} |"
        )
    print("\n| Measure | Target | Actual | Status |\n| --- | --- | --- | --- |")
    close = all(abs(ours[case] - nvbench[case]) <= max(0.02 * nvbench[case], 0.3) for case in ours)
    worst = max(ours, key=lambda case: abs(ours[case] / nvbench[case] - 1))
    apart = f"at most {abs(ours[worst] / nvbench[worst] - 1):.2%} ({abs(ours[worst] - nvbench[worst]):.2f} µs)"
    show("Medians against NVBench", "within 2% or 0.3 µs", apart, close)
    spent = f"{our_s:.2f} s against {nvbench_s:.2f} s, {nvbench_s / our_s:.1f}× less (do_bench: {triton_s:.2f} s)"
    show("Time spent measuring", "5× less than NVBench", spent, nvbench_s >= 5 * our_s)
    show(
        f"Medians across {FRESH_PROCESSES} fresh processes",
        "within 1%",
        f"at most {max(ranges.values()):.2%}",
        max(ranges.values()) <= 0.01,
    )


def main() -> None:
    study = embedding()
    if sys.argv[1:] == ["--medians"]:
        with task_for(study) as task:
            timer = Timer()
            for size in study.sizes:
                with_kernelrank(bench_at(task, size), timer)
        print(json.dumps(timer.medians))
        return
    with claims.claim_gpu() as card:
        print(f"{card.name}\n")
        compare_timers(study)
        wins = trials(study, "small", 0)[0]
        show(f"A kernel against itself, {TRIALS} trials", "at most 1 false winner", str(wins), wins <= 1)
        found, ratio = trials(study, "medium", PLANTED_PERCENT)
        actual = f"{found} (it measures {ratio - 1:.2%})"
        show(
            f"A planted {PLANTED_PERCENT}% difference, {TRIALS} trials", "found at least 95 times", actual, found >= 95
        )


if __name__ == "__main__":
    main()
