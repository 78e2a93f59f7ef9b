"""What a site's calls take the host in a step, with its winners and without.

A site's own study cannot tell: a launch that follows other code finds the host's caches cold, and takes longer.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelrank.models.apply import Site
from kernelrank.models.model import Named, tensors_in
from kernelrank.models.parts import Handler, Part

# So many pairs of steps give a median, unless they take longer than this.
PAIRS, PATIENCE_S = 30, 1.5


class Timed:
    """Put into a model like the winners, it times each call of the sites, with its part of the backward pass."""

    def __init__(self, sites: Sequence[Site], with_winners: bool) -> None:
        self._is_inside = False
        self._calls = [
            (part, self._timed(site.chosen.study, replacement if with_winners else _original(part)))
            for site in sites
            for part, replacement in zip(site.parts, site.replacements, strict=True)
        ]
        self._spans: list[tuple[str, list[float]]] = []  # a site's study, and moments within one stretch of its work

    def install(self) -> None:
        for part, call in self._calls:
            part.replace(call)

    def undo(self) -> None:
        for part, _ in self._calls:
            part.undo()

    def seconds(self, step: Callable[["Timed"], object]) -> dict[str, float]:
        """Of the second of two steps, since the first finds the allocator and the caches as other code left them."""
        step(self)
        self._spans, spent = [], defaultdict[str, float](float)
        step(self)
        for study, moments in self._spans:
            spent[study] += moments[-1] - moments[0] if moments else 0.0
        return spent

    def _timed(self, study: str, function: Handler) -> Handler:
        def call(args: tuple[Any, ...], options: Named) -> Any:
            if self._is_inside:
                return function(args, options)
            before = _nodes((args, options))
            self._is_inside, start = True, time.perf_counter()
            try:
                result = function(args, options)
            finally:
                self._is_inside = False
                self._spans.append((study, [start, time.perf_counter()]))
            self._spans.append((study, _backward_moments(_nodes(result) - before, before)))
            return result

        return call


def _original(part: Part) -> Handler:
    return lambda args, options: part.original(*args, **options)


def _nodes(value: Any) -> set[Any]:
    """Those of autograd's graph that made its tensors."""
    tensors = tensors_in({"value": value}).values() if torch.is_grad_enabled() else ()
    return {each.grad_fn for each in tensors} - {None}


def _backward_moments(ends: set[Any], before: set[Any]) -> list[float]:
    """It is filled when autograd enters and leaves one call's nodes, which it runs with no others between them."""
    moments: list[float] = []

    def note(*_: Any) -> None:
        moments.append(time.perf_counter())

    for node in ends:
        node.register_prehook(note)
    pending, seen = list(ends), ends | before
    while pending:
        node = pending.pop()
        inner = {each for each, _ in node.next_functions if each and each.next_functions} - before
        if not inner:
            node.register_hook(note)
        pending += inner - seen
        seen |= inner
    return moments


def saved_ms(sites: Sequence[Site], step: Callable[[Timed], object]) -> dict[str, float]:
    """In one step, by the site's study. `step` runs one with what it is given in place."""
    without, winning = Timed(sites, False), Timed(sites, True)
    deadline, pairs = time.monotonic() + PATIENCE_S, list[tuple[dict[str, float], dict[str, float]]]()
    while not pairs or (len(pairs) < PAIRS and time.monotonic() < deadline):
        pairs.append((without.seconds(step), winning.seconds(step)))
    studies = [site.chosen.study for site in sites]
    return {study: 1e3 * statistics.median(old[study] - new[study] for old, new in pairs) for study in studies}
