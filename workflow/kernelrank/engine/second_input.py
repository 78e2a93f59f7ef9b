"""A second input under a live runner, and which inputs a variant must have seen in its set-up to get it right.

An input is prepared if the result is wrong when `setup` and `reset` have seen a decoy in its place.
"""

from kernelrank.checking.problem import Case
from kernelrank.config.variant import Variant
from kernelrank.engine.bench import Bench
from kernelrank.engine.player import Player, Usage
from kernelrank.support import nesting
from kernelrank.support.errors import KernelrankError


class SecondInput:
    def __init__(self, bench: Bench, variant: Variant, label: str, first: Case, second: Case, player: Player) -> None:
        """`player` has run on the first case."""
        self._bench, self._variant, self._label = bench, variant, label
        self._first, self._second = first, second
        self._player: Player | None = player
        self._inputs = second.names
        asked, untimed = player.asked_for()
        self._candidates = untimed & self._inputs
        reshaped = {nesting.root(spec.name) for spec in second.outputs if spec not in first.outputs}
        self._holds_reshaped, self._fills_reshaped = bool(untimed & reshaped), bool(asked & reshaped)
        self.error: float | None = None
        self.usage, self.calls = Usage(), 0  # of the last run

    def find_prepared(self, known: set[str]) -> set[str]:
        """The inputs that the variant prepares, given those `known` from other sizes. Raises if it is wrong anyway."""
        try:
            self._after_other_inputs(known)
        except KernelrankError:
            raise
        except Exception:
            if not self._candidates - known:
                raise
            self._after_decoys(set())
            found = {name for name in self._candidates - known if not self._is_unprepared(name)}
            if not found:
                raise
            self._after_other_inputs(known | found)
            return known | found
        return known

    def _is_unprepared(self, name: str) -> bool:
        return self._bench.passes(lambda: self._after_decoys({name}))

    def _after_other_inputs(self, prepared: set[str]) -> None:
        """Check it on the second case after a run on other inputs, which shows a result that it has kept."""
        decoys = self._inputs - prepared
        if self._player and not prepared and not self._holds_reshaped:
            self._finish()
            return
        self._open(decoys)
        # Inputs that are mixed from two draws may not fit together. If the run fails on them, start afresh.
        if not self._fills_reshaped and not self._bench.passes(self._run_unchecked):
            self._open(decoys)
        self._finish()

    def _after_decoys(self, decoys: set[str]) -> None:
        self._open(decoys)
        self._finish()

    def _open(self, decoys: set[str]) -> None:
        self._player = None
        self._bench.load(self._variant, self._second, self._first.select(decoys))
        self._bench.beat()
        self._player = self._bench.open(self._variant, self._label)

    def _run_unchecked(self) -> None:
        assert self._player is not None
        self._player.exercise()

    def _finish(self) -> None:
        player, self._player = self._player, None
        assert player is not None
        self._bench.swap(self._variant, player, self._second)
        self._bench.beat()
        before = self._bench.calls(self._variant)
        self.usage = player.run()
        self.calls = self._bench.calls(self._variant) - before
        self.error = self._bench.verify(self._variant, self._second)
