"""One point through the harder cases of a size. A failure there leaves it alive, and is noted in its check."""

from collections.abc import Callable, Iterator

from kernelrank.checking import verifying
from kernelrank.checking.harder import HarderCase
from kernelrank.checking.problem import Case
from kernelrank.checking.twists import Twist, twists
from kernelrank.config.variant import Variant
from kernelrank.engine.bench import Bench, own_memory
from kernelrank.engine.player import Player
from kernelrank.engine.task import Step
from kernelrank.formats.measurements import Breakage, Check
from kernelrank.support.errors import NoRoomError, VariantError

# The harder cases of a case up to this size stay for the next point.
MAX_KEPT_BYTES = 1 << 25
NO_ROOM = "Some harder inputs did not fit in memory, so it was not checked on them. Add a small size to `check_sizes`."


class Twisting:
    def __init__(self, bench: Bench, variant: Variant, label: str, check: Check) -> None:
        self._bench, self._variant, self._label, self._check = bench, variant, label, check
        self._player: Player | None = None

    def run(self, usual: Case, other: Case, strided_gradients: bool) -> None:
        """`other` is a second draw of the same size."""
        bench, variant, result = self._bench, self._variant, self._check.points[self._label]
        result.harder, result.breakages = [], []

        def is_wanted(twist: Twist) -> bool:
            is_settled = any(each.input == twist.input and each.is_fair for each in result.breakages)
            return not (variant.is_fixed(twist.input) or is_settled) and (strided_gradients or not twist.of_strides)

        for harder in self._cases(usual, other, is_wanted):
            twist, key = harder.twist, (variant.name, self._label, harder.twist.words)
            if key not in bench.task.breakages:  # or it has ended an earlier session
                with bench.attempt(variant, self._label, twist.words, is_harder=True):
                    self._try(harder)
            name = f"{twist.words}, at size {bench.size_name}"
            if message := bench.task.breakages.get(key):
                self._player = None
                bench.tell(Step(f"judging {name}"))
                with own_memory():
                    result.breakages.append(Breakage(name, twist.input, message, harder.is_fair))
            else:
                result.harder.append(name)

    def _cases(self, usual: Case, other: Case, is_wanted: Callable[[Twist], bool]) -> Iterator[HarderCase]:
        bench = self._bench
        arrays = (*usual.inputs.values(), *(each.values for each in usual.expected.values()))
        is_kept = sum(tensor.data.nbytes for tensor in arrays) <= MAX_KEPT_BYTES
        try:
            with own_memory():
                bench.twists = twists(usual, other) if bench.twists is None else bench.twists
            for twist in filter(is_wanted, bench.twists):
                if twist.words not in bench.harder:
                    bench.tell(Step(f"making {twist.words} at size {bench.size_name}", drawing=bench.size_name))
                    with own_memory():
                        bench.harder[twist.words] = HarderCase.of(twist, usual)
                if harder := bench.harder[twist.words] if is_kept else bench.harder.pop(twist.words):
                    yield harder
        except NoRoomError:
            self._check.warnings = list(dict.fromkeys([*self._check.warnings, NO_ROOM]))

    def _try(self, harder: HarderCase) -> None:
        """The new inputs take the place of the last ones. If that fails, what counts is a fresh set-up on them."""
        bench, variant, case = self._bench, self._variant, harder.case
        is_alike = case.outputs == harder.usual.outputs and not (harder.twist.of_strides or self._check.prepares)
        if self._player and is_alike:
            bench.swap(variant, self._player, case)
            if bench.passes(lambda: self._judge(harder)):
                return
        self._player = None
        bench.load(variant, case)
        self._player = bench.open(variant, self._label)
        self._player.restore()
        self._judge(harder)
        self._player = self._player if is_alike else None

    def _judge(self, harder: HarderCase) -> None:
        bench, variant, player, case = self._bench, self._variant, self._player, harder.case
        assert player is not None
        bench.beat()
        player.run()
        bench.beat(limited=False)
        workspace, error = bench.workspace(variant), self._check.points[self._label].error or 0.0
        stated = {spec.name: verifying.rule(case, variant, spec)[0] for spec in case.outputs}
        with own_memory():
            workspace.check_untouched()
            if objection := harder.objection(verifying.outputs(workspace), error, stated):
                raise VariantError("wrong", objection)
        if case.random and harder.twist.was_neutral:
            bench.verify_distribution(variant, player, case)
