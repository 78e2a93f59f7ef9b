"""One point through the harder cases of a size. A failure there leaves it alive, and is noted in its check."""

import contextlib
from collections.abc import Iterator

from kernelrank.checking import verifying
from kernelrank.checking.harder import HarderCase
from kernelrank.checking.problem import Case
from kernelrank.checking.twists import Twist, twists
from kernelrank.config.variant import Variant
from kernelrank.engine.bench import Bench, ContextLostError, own_memory
from kernelrank.engine.player import Player
from kernelrank.engine.task import Refused, Step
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
        bench, result = self._bench, self._check.points[self._label]
        result.harder, result.breakages = [], []
        try:
            with own_memory():
                bench.twists = twists(usual, other) if bench.twists is None else bench.twists
                for twist in bench.twists:
                    is_settled = any(each.input == twist.input and each.is_fair for each in result.breakages)
                    is_spared = self._variant.is_fixed(twist.input) or (twist.of_strides and not strided_gradients)
                    if not (is_settled or is_spared):
                        self._meet(twist, usual)
        except NoRoomError:
            self._check.warnings = list(dict.fromkeys([*self._check.warnings, NO_ROOM]))

    def _meet(self, twist: Twist, usual: Case) -> None:
        bench, result = self._bench, self._check.points[self._label]
        name, key = f"{twist.words}, at size {bench.size_name}", (self._variant.name, self._label, twist.words)
        if Refused(bench.size_name, twist.words) in bench.task.refused or not (harder := self._case(twist, usual)):
            return
        if key not in bench.task.breakages:  # or it has ended an earlier session
            with bench.attempt(self._variant, self._label, twist.words, is_harder=True):
                self._try(harder)
        if message := bench.task.breakages.get(key):
            self._player = None
            with self._risking(twist):
                result.breakages.append(Breakage(name, twist.input, message, harder.is_fair))
        else:
            result.harder.append(name)

    def _case(self, twist: Twist, usual: Case) -> HarderCase | None:
        bench = self._bench
        if twist.words not in bench.harder:
            with self._risking(twist):
                bench.harder[twist.words] = HarderCase.of(twist, usual)
        arrays = (*usual.inputs.values(), *(each.values for each in usual.expected.values()))
        is_kept = sum(tensor.data.nbytes for tensor in arrays) <= MAX_KEPT_BYTES
        return bench.harder[twist.words] if is_kept else bench.harder.pop(twist.words)

    @contextlib.contextmanager
    def _risking(self, twist: Twist) -> Iterator[None]:
        """The reference runs in the block, on inputs that it was not written for."""
        bench, risk = self._bench, Refused(self._bench.size_name, twist.words)
        bench.tell(Step(f"running the reference on {twist.words}", risk=risk))
        try:
            yield
        finally:
            if not bench.device.is_healthy():
                bench.lose(risk)
                raise ContextLostError(f"The reference fails on {twist.words}. Leave that input alone with `fixed`.")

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
        workspace, error = bench.workspace(variant), self._check.points[self._label].error or 0.0
        stated = {spec.name: verifying.rule(case, variant, spec)[0] for spec in case.outputs}
        with self._risking(harder.twist), own_memory():
            workspace.check_untouched()
            if objection := harder.objection(verifying.outputs(workspace), error, stated):
                raise VariantError("wrong", objection)
        if case.random and harder.twist.was_neutral:
            bench.verify_distribution(variant, player, case)
