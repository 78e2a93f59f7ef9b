"""The check of one variant: every point, at every size, on two different inputs in the same buffers."""

import contextlib
import gc

from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Check, PointCheck
from kernelrank.measure.bench import Bench
from kernelrank.measure.checking import tolerance
from kernelrank.measure.gpu import footprint
from kernelrank.measure.runner import InProcessRunner, StandaloneRunner
from kernelrank.measure.worker.task import CHECK_SEEDS
from kernelrank.support import serial


def check_variant(bench: Bench) -> None:
    task, study, variant = bench.task, bench.study, bench.variants[0]
    check = serial.load(task.state, Check)
    # With no problem there is nothing to compare; one run shows that the program works and prints its metrics.
    seeds, extra_sizes = (CHECK_SEEDS, list(study.check_sizes)) if study.problem else (CHECK_SEEDS[:1], [])
    for size in extra_sizes + study.by_size(variant.sizes):
        if not task.alive(variant.name):
            break
        if any(size in point.passed_sizes for point in check.points.values()):
            continue
        kept_bytes: dict[str, int] = {}
        for seed in seeds:
            bench.use(size, seed)
            if bench.case and size in variant.sizes and size not in check.shapes:
                check.shapes[size] = bench.case.shapes()
            for label in bench.points(variant):
                with bench.attempt(variant, label, "on a second input in the same buffers," if seed else ""):
                    check_point(bench, variant, label, check.points[label], kept_bytes)
            serial.save(task.state, check)
        for label in bench.points(variant):
            check.points[label].passed_sizes.append(size)
        serial.save(task.state, check)


def check_point(bench: Bench, variant: Variant, label: str, result: PointCheck, kept_bytes: dict[str, int]) -> None:
    watched = variant.runs_host_code and variant.uses_cupy
    used, before = footprint.Footprint(), footprint.allocated_bytes() if watched else 0
    with used.watching() if watched else contextlib.nullcontext():
        runner = bench.open(variant, label)
        bench.beat()
        runner.run_once()
    with_runner = footprint.allocated_bytes() if watched else 0
    if isinstance(runner, StandaloneRunner):
        runner.time_ms(bench.study.rank_by)
    error = bench.verify(runner)
    if bench.case and error is not None:
        result.error = max(error, result.error or 0.0)
        rules = (tolerance.describe(expected.dtype, variant.tolerance) for expected in bench.case.expected.values())
        result.tolerance = "; ".join(dict.fromkeys(rules))
    if isinstance(runner, InProcessRunner) and variant.uses_cupy and bench.size_name in variant.sizes:
        # The first run's peak includes autotuning, so the second's counts, on top of what the first one cached.
        result.memory_bytes[bench.size_name] = runner.buffer_bytes() + used.peak_bytes + kept_bytes.get(label, 0)
        result.resources = used.resources or result.resources
    if watched:
        after_verify = footprint.allocated_bytes()
        del runner
        gc.collect(1)
        kept_bytes[label] = max(with_runner - before - (after_verify - footprint.allocated_bytes()), 0)
