"""A differentiable `run`, with the backward pass that its library derives."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from kernelrank.checking import returned
from kernelrank.checking.workspace import Terms
from kernelrank.config.model import PASSES
from kernelrank.dispatch.table import gradient_of
from kernelrank.kinds.python.arrays import Library, Named, Pullback
from kernelrank.support import nesting
from kernelrank.support.errors import VariantError


class Gradients:
    def __init__(
        self, library: Library, run: "functools.partial[Any]", names: Named, wanted: Sequence[str], terms: Terms
    ) -> None:
        self._library, self._run = library, run
        self._leaves = {name: names[name] for name in wanted}
        results = {name: each for name, each in terms.results.items() if name not in map(gradient_of, wanted)}
        self._terms = dataclasses.replace(terms, results=results)
        self._upstream = {
            name: names[gradient_of(name)] for name in nesting.slots(results) if gradient_of(name) in terms.inputs
        }

    def _named(self, **leaves: Any) -> Named:
        result = self._run(**{name: leaf for name, leaf in leaves.items() if name in self._run.keywords})
        if result is None:
            names = ", ".join(self._terms.results)
            raise VariantError("wrong", f"with `gradients`, run() must return its outputs: {names}")
        return returned.by_name(result, self._terms)

    def _backward(self, pull: Pullback) -> Named:
        gradients = dict(zip(self._leaves, pull(self._upstream), strict=True))
        for name in (name for name, gradient in gradients.items() if gradient is None):
            raise VariantError("wrong", f"{gradient_of(name)}: its backward pass gives no gradient for {name}")
        return {gradient_of(name): gradient for name, gradient in gradients.items()}

    def both(self) -> Named:
        outputs, pull = self._library.forward(self._named, self._leaves)
        return outputs | self._backward(pull)

    def before_pass(self, name: str) -> Callable[[], Named]:
        if name == PASSES[0]:
            return lambda: self._library.forward(self._named, self._leaves)[0]
        outputs, pull = self._library.forward(self._named, self._leaves)
        self._library.plain(outputs)
        return functools.partial(self._backward, pull)
