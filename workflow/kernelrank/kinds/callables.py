"""Functions of the calling process, as variants."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelrank.checking import returned
from kernelrank.checking.runner import InProcessRunner, RunContext
from kernelrank.config.model import DEFAULT_SIZE
from kernelrank.config.variant import Dialect, Variant
from kernelrank.device.devices import HOST
from kernelrank.kinds.call import Call, Function
from kernelrank.kinds.python import torch_settings


@dataclass(frozen=True, kw_only=True)
class CallableVariant(Variant):
    kind: str = "callable"
    function: Function
    call: Call
    settings: torch_settings.Settings

    @property
    def on_cpu(self) -> bool:
        return self.call.device is HOST

    def open(self, given: RunContext) -> "CallableRunner":
        return CallableRunner(self, given)


class CallableRunner(InProcessRunner):
    variant: CallableVariant

    def __init__(self, variant: CallableVariant, given: RunContext) -> None:
        super().__init__(variant, given)
        self._scalars: dict[str, Any] | None = None
        self.following(given)

    def following(self, given: RunContext) -> "CallableRunner":
        """The arrays keep their shapes, and so their memory."""
        if self._scalars != self.workspace.case.scalars:
            self._scalars, buffers = self.workspace.case.scalars, self.workspace.buffers
            self._arguments = self.variant.call.arguments(
                {n: each.tensor for n, each in buffers.items()}, self._scalars
            )
        return self

    def take_up(self, given: RunContext) -> None:
        self._scalars = None
        self.following(given)

    def asked_for(self) -> set[str]:
        return set(self.workspace.case.inputs)

    def restore(self) -> None:
        self.returned = None
        self.variant.settings.apply()
        self.workspace.restore()

    def run(self) -> None:
        self.returned = self.variant.call.outputs(self.variant.function(*self._arguments))
        if self.copies_result:
            self.returned = returned.finished(self.returned, self.workspace)


@contextlib.contextmanager
def variants(
    functions: Mapping[str, Function],
    arguments: Sequence[Any],
    reference: Function | None,
    check: Function | None,
    **keys: Any,
) -> Iterator[tuple[Call, dict[str, Variant]]]:
    """After the block, torch's switches are as they were before it."""
    with torch_settings.preserved() as usual:
        call = Call(arguments, reference or next(iter(functions.values())), usual, check)
        common: dict[str, Any] = {"sizes": [DEFAULT_SIZE], "timeout_s": math.inf, "points": [{}], "call": call}
        common |= keys | {"dialect": Dialect(in_call=True)}
        yield (
            call,
            {
                name: CallableVariant(name=name, function=function, settings=torch_settings.Settings(usual), **common)
                for name, function in functions.items()
            },
        )
