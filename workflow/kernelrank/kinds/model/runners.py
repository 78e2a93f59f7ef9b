"""Python variants whose inputs may hold objects, such as a cache, which a run changes."""

import functools
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from kernelrank.checking import returned
from kernelrank.checking.runner import RunContext
from kernelrank.dispatch.calling import duplicate
from kernelrank.dispatch.torch_modes import as_called
from kernelrank.formats import sites
from kernelrank.formats.measurements import Observed
from kernelrank.kinds.python import PythonVariant
from kernelrank.kinds.python.runner import PythonRunner
from kernelrank.models import apply, host_time, model, problems
from kernelrank.models.model import REBOUND, STATE, Named
from kernelrank.support import nesting, serial
from kernelrank.support.errors import KernelrankError, VariantError


class _WithObjects(PythonRunner):
    def __init__(self, variant: PythonVariant, given: RunContext) -> None:
        self._given, self._inputs = given, Named()
        super().__init__(variant, given)

    def names(self, given: RunContext) -> Named:
        names, self._given = super().names(given), given
        self._inputs = duplicate({name: names[name] for name in self.input_names()}, ())
        return names | self._inputs

    def input_names(self) -> list[str]:
        return nesting.roots([*self.workspace.case.inputs, *self.workspace.case.scalars])

    def restore(self) -> None:
        """Each run gets new objects around the same buffers."""
        if model.objects_in(self._inputs):
            self.bind(self._given)
        super().restore()


class SiteRunner(_WithObjects):
    def load(self) -> Any:
        variant, size = self.variant, str(self._given.values[problems.SIZE])
        self._site = problems.captured_site(
            variant.dialect.model, variant.dialect, size, torch.device(self.device.name)
        )
        return super().load() if variant.source else SimpleNamespace(run=lambda **_: None)

    def input_names(self) -> list[str]:
        """Without the outputs' gradients."""
        return self._site.names

    def names(self, given: RunContext) -> Named:
        return {apply.ORIGINAL: apply.original_of(self._site.part, self._site.exchange.form)} | super().names(given)

    def _bind(self, name: str, names: Named) -> "functools.partial[Any]":
        bound = super()._bind(name, names)
        return functools.partial(as_called(bound.func, names), **bound.keywords)

    def runnable(self, names: Named) -> "functools.partial[Any]":
        run, inputs = super().runnable(names), self._inputs
        if not self.variant.source:
            run = functools.partial(self._site.part.with_own(inputs, self.variant.is_compiled_reference), **inputs)
        objects = model.objects_in(inputs)
        self.needs_restore |= bool(objects)
        if not objects and not isinstance(self._site.exchange.returns, nesting.Fields):
            return run
        before = model.tensors_in(objects)

        def whole(**named: Any) -> Named:
            result = model.stripped(run(**named), objects)
            results = {name: each for name, each in self.workspace.case.results.items() if name != REBOUND}
            outputs = returned.by_name(result, self.workspace.case, results)
            after = model.rebound(objects, before) if REBOUND in self.workspace.case.results else {}
            return outputs | {f"{REBOUND}[{name}]": each for name, each in after.items()}

        return functools.partial(whole, **run.keywords)


class ModelRunner(_WithObjects):
    most_calls = 1

    def load(self) -> Any:
        variant, size = self.variant, self._given.values
        self._model = model.loaded(variant.dialect.model, size, self.device.name)
        self._model.use(None)
        for name in (name for name in variant.apply if not Path(variant.winners[name], sites.CHOSEN).exists()):
            raise VariantError("not_measured", f"{name} has no winners yet. Run: snakemake --cores 1 report")
        try:
            chosen = [serial.load(Path(variant.winners[name], sites.CHOSEN), sites.Chosen) for name in variant.apply]
            self._applied = apply.Applied(self._model.module, chosen) if chosen else None
        except KernelrankError as error:
            raise VariantError("build_failed", str(error)) from None
        self._step = self._model.stepper(size, variant.is_compiled_reference)
        self.needs_restore = True
        return super().load() if variant.source else SimpleNamespace(run=lambda **_: None)

    def names(self, given: RunContext) -> Named:
        return {"model": self._model.module} | super().names(given)

    def runnable(self, names: Named) -> "functools.partial[Any]":
        own = super().runnable(names)
        step: Callable[..., Any] = (lambda **_: own()) if self.variant.source else self._step
        state = list(self.workspace.case.results.get(STATE, ()))

        def run() -> Named:
            self._model.use(self._applied)
            return self._model.outputs(step, self._inputs, self.variant.dialect.trained, state)

        return functools.partial(run)

    def restore(self) -> None:
        self._model.restore()
        super().restore()

    def observed_work(self) -> Observed:
        places = self._applied.sites if self._applied else []
        before = [site.counts for site in places]
        tuned = super().observed_work().tuned
        counts = {
            site.chosen.study: (site.counts[0] - calls, site.counts[1] - fallbacks)
            for site, (calls, fallbacks) in zip(places, before, strict=True)
        }
        return Observed(tuned, counts)

    def host_savings_ms(self, beat: Callable[[], None]) -> dict[str, float]:
        if not self._applied or self._replay:
            return {}

        def step(patch: host_time.Timed) -> None:
            beat()
            self._step_with(patch)

        savings = host_time.saved_ms(self._applied.sites, step)
        self._model.use(self._applied)  # outside the time of its next run
        return savings

    def suspicions(self) -> list[str]:
        """The site that moves the outputs most, when it is the only one applied."""
        if not self._applied:
            return []
        places, moved = self._applied.sites, []
        usual = self._outputs_with(None)
        for site in places:
            outputs = self._outputs_with(site)
            moved.append(max(_distance(outputs.get(name), each) for name, each in usual.items()))
        worst = places[moved.index(max(moved))].chosen
        winners = ", ".join(worst.winners.codes) or "the compiled original"
        return [f"The cause is at the site {worst.at!r}, where {winners} of {worst.study} runs."]

    def _step_with(self, patch: apply.Site | host_time.Timed | None) -> Named:
        """The model's own step, as plain calls."""
        self.restore()
        self.wait()
        self._model.use(patch)
        step = self._model.stepper(self._given.values)
        outputs = self._model.outputs(step, self._inputs, self.variant.dialect.trained, list(self._model.state()))
        self._model.use(None)
        return outputs

    def _outputs_with(self, site: apply.Site | None) -> Named:
        outputs = self._step_with(site)
        return {name: each.detach().double().clone() for name, each in model.tensors_in(self._inputs | outputs).items()}


def _distance(got: Any, usual: Any) -> float:
    if got is None or got.shape != usual.shape or not torch.equal(got.isfinite(), usual.isfinite()):
        return float("inf")
    finite = usual.isfinite()
    return float((got - usual)[finite].norm() / usual[finite].norm().clamp_min(torch.finfo(usual.dtype).tiny))
