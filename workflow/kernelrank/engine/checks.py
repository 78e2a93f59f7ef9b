"""The check of one variant at one size: each point on two inputs under a live runner, and then on harder ones."""

from kernelrank.checking import verifying
from kernelrank.checking.diagnosis import WrongError
from kernelrank.checking.problem import CHECK_SEEDS, Case
from kernelrank.config.variant import Variant
from kernelrank.engine.bench import Bench
from kernelrank.engine.player import Player
from kernelrank.engine.second_input import SecondInput
from kernelrank.engine.twisting import Twisting
from kernelrank.formats.measurements import DISAGREEMENT, Check, Observed
from kernelrank.support.errors import VariantError

# Following a file's name costs some tens of microseconds. A variant that names more than these in every run is timed
# in a process that is not followed.
MAX_FOLLOWED_CALLS = 3


def check_size(bench: Bench, variant: Variant, labels: list[str], check: Check) -> None:
    size, second = bench.size_name, None
    bench.use(CHECK_SEEDS[0])
    if bench.case:
        second = bench.draw(CHECK_SEEDS[1])
        for case in (bench.case, second):
            bench.gauge(case, [variant])
        if size in variant.sizes:
            check.shapes[size] = bench.case.shapes()
    for label in labels:
        if label in bench.points(variant):
            check_point(bench, variant, label, second, check)
        if label in bench.points(variant):
            check.points[label].passed_sizes.append(size)
    if bench.case and second and size in variant.sizes:
        # Those of the largest size that fits are kept.
        check.doubts = verifying.doubts(bench.case, second, has_counters=bool(variant.dialect.model))


def check_point(bench: Bench, variant: Variant, label: str, second: Case | None, check: Check) -> None:
    result, first = check.points[label], bench.case
    strided_gradients = False
    with bench.attempt(variant, label):
        if first:
            bench.load(variant, first)
        player = bench.open(variant, label)
        player.restore()
        bench.beat()
        player.run()
        if first is None or second is None:
            return
        errors = [result.error, _verify_first(bench, variant, first, player)]
        bench.verify_distribution(variant, player, first)
        strided_gradients = bool(variant.dialect.gradients) and player.takes_strided_gradients()
        bench.announce("on a second input in the same buffers,")
        trial = SecondInput(bench, variant, label, first, second, player)
        del player
        check.prepares = sorted(trial.find_prepared(set(check.prepares)))
        check.opens_files = trial.calls > MAX_FOLLOWED_CALLS
        result.error = max((error for error in (*errors, trial.error) if error is not None), default=None)
        if overruled := first.overruled.pop(variant.name, None):
            check.warnings = [text for text in check.warnings if not text.startswith(DISAGREEMENT)] + [overruled]
        result.tolerance = verifying.describe(first, variant)
        result.observed |= {bench.size_name: trial.usage.observed} if trial.usage.observed != Observed() else {}
        # The first run's peak includes autotuning, so a later one's counts.
        if trial.usage.memory_bytes is not None and bench.size_name in variant.sizes:
            result.memory_bytes[bench.size_name] = trial.usage.memory_bytes
            result.resources = trial.usage.resources or result.resources
    is_its_size = bench.size_name == bench.study.harder_size(variant, variant.labelled_points[label])
    if first and second and is_its_size and label in bench.points(variant):
        Twisting(bench, variant, label, check).run(first, second, strided_gradients)


def _verify_first(bench: Bench, variant: Variant, case: Case, player: Player) -> float | None:
    """A cause that is known takes the place of a guess from the errors."""
    try:
        return bench.verify(variant, case)
    except WrongError as error:
        if not (causes := player.suspicions()):
            raise
        raise VariantError(
            "wrong", str(error).replace(error.facts + error.guess, " ".join([error.facts, *causes]))
        ) from None
