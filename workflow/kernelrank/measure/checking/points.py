"""The check of one variant: every point, at every size, on two inputs that follow each other under a live runner."""

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import DISAGREEMENT, Check
from kernelrank.measure.bench import Bench
from kernelrank.measure.checking import verifying
from kernelrank.measure.checking.preparation import SecondInput
from kernelrank.measure.checking.problem import Case
from kernelrank.measure.worker.task import CHECK_SEEDS
from kernelrank.support import serial


def check_task(bench: Bench) -> None:
    """Check the task's first variant. Its state is saved after each size, for a new worker to go on from."""
    task = bench.task
    variant, check = bench.study.variants[next(iter(task.builds))], serial.load(task.state, Check)
    for size in sizes_to_check(bench.study, variant):
        if task.alive(variant.name) and not any(size in point.passed_sizes for point in check.points.values()):
            check_size(bench, variant, size, check)
            serial.save(task.state, check)


def sizes_to_check(study: Study, variant: Variant) -> list[str]:
    return [*(study.check_sizes if study.problem else ()), *study.by_size(variant.sizes)]


def check_size(bench: Bench, variant: Variant, size: str, check: Check) -> None:
    if size not in bench.task.unfit.get(variant.name, {}):
        with bench.fitting(size):
            _check_points(bench, bench.study.variants[variant.name], size, check)


def _check_points(bench: Bench, variant: Variant, size: str, check: Check) -> None:
    second = prepare_size(bench, variant, size, check)
    for label in bench.points(variant):
        check_point(bench, variant, label, second, check)
    for label in bench.points(variant):
        check.points[label].passed_sizes.append(size)


def prepare_size(bench: Bench, variant: Variant, size: str, check: Check) -> Case | None:
    """The first case becomes the bench's, and the second is returned."""
    bench.use(size, CHECK_SEEDS[0])
    if bench.case is None:
        return None
    second = bench.draw(CHECK_SEEDS[1])
    bench.gauge(second)
    if size in variant.sizes:
        check.shapes[size] = bench.case.shapes()
        check.doubts = verifying.doubts(bench.case, second)  # those of the largest size that fits are kept
    return second


def check_point(bench: Bench, variant: Variant, label: str, second: Case | None, check: Check) -> None:
    result, first = check.points[label], bench.case
    with bench.attempt(variant, label):
        if first:
            bench.load(variant, first)
        player = bench.open(variant, label)
        player.restore()
        bench.beat()
        if variant.standalone:  # this also shows that it prints its metrics
            player.sample([bench.study.rank_by], 0, True)
        else:
            player.run()
        if first is None or second is None:
            return
        errors = [result.error, bench.verify(variant, first)]
        bench.announce("on a second input in the same buffers,")
        trial = SecondInput(bench, variant, label, first, second, player)
        del player
        check.prepares = sorted(trial.find_prepared(set(check.prepares)))
        result.error = max((error for error in (*errors, trial.error) if error is not None), default=None)
        if overruled := first.overruled.pop(variant.name, None):
            check.warnings = [text for text in check.warnings if not text.startswith(DISAGREEMENT)] + [overruled]
        result.tolerance = verifying.describe(first, variant)
        # The first run's peak includes autotuning, so a later one's counts.
        if trial.usage.memory_bytes is not None and bench.size_name in variant.sizes:
            result.memory_bytes[bench.size_name] = trial.usage.memory_bytes
            result.resources = trial.usage.resources or result.resources
