"""Putting the winners of sites into a model, and taking them out again."""

import ast
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from kernelrank.dispatch import torch_modes
from kernelrank.dispatch.calling import HOOKS, BothPasses, Call, duplicate
from kernelrank.dispatch.choosing import Chooser
from kernelrank.dispatch.package import hooks_of
from kernelrank.dispatch.table import Code, Form, Table
from kernelrank.formats import sites
from kernelrank.models import calls, parts, samples
from kernelrank.models.model import Named, tensors_in
from kernelrank.models.problems import SIZE
from kernelrank.support import code_text, files, nesting, serial, usercode
from kernelrank.support.errors import KernelrankError

ORIGINAL = "original"


def original_of(part: parts.Part, form: Form) -> Callable[..., Any]:
    """What a site's variant gets as `original`: the site's own code, as a function of the same names."""
    names = set(nesting.roots([*form.arrays, *form.scalars]))

    def original(**given: Any) -> Any:
        named = {name: each for name, each in given.items() if name in names}  # a size's numbers are no arguments
        return part.with_own(named)(**named)

    return original


def asks_for_original(source: str) -> bool:
    tree = code_text.python_tree(files.read_text(source)) or ast.Module([], [])
    hooks = [each.args for each in tree.body if isinstance(each, ast.FunctionDef) and each.name in HOOKS]
    return any(each.arg == ORIGINAL for hook in hooks for each in (*hook.args, *hook.kwonlyargs))


class Site:
    """One site's winners, for each module that the site names."""

    def __init__(self, model: Any, chosen: sites.Chosen, nearest: bool) -> None:
        if chosen.error:
            raise KernelrankError(f"{chosen.study} cannot be applied: {chosen.error}")
        self.chosen, self.parts = chosen, parts.find(model, chosen.at)
        captured = serial.load(Path(chosen.capture, sites.CAPTURED), sites.Captured)
        self._returns: dict[str, Callable[[Named], Any]] = {}
        forms = {}
        for name, choice in chosen.winners.choices.items():
            exchange = samples.load_exchange(chosen.capture, captured.sizes[name].stem)
            forms[name] = dataclasses.replace(exchange.form, size=captured.sizes[name].values, choice=choice)
            self._returns[name] = nesting.filler(exchange.returns)
        self._table = Table(chosen.study, forms, chosen.winners.codes, gradients=tuple(captured.gradients))
        self._choosers = [
            Chooser(
                self._table,
                functools.partial(self._load, part),
                functools.partial(self._stretch, part) if nearest else None,
            )
            for part in self.parts
        ]
        self.replacements = list(map(self._replacement, self.parts, self._choosers))

    @property
    def counts(self) -> tuple[int, int]:
        return sum(each.calls for each in self._choosers), sum(each.fallbacks for each in self._choosers)

    def install(self) -> None:
        for part, replacement in zip(self.parts, self.replacements, strict=True):
            part.replace(replacement)

    def undo(self) -> None:
        for part in self.parts:
            part.undo()

    def _load(self, part: parts.Part, code: Code, form: Form) -> tuple[Any, Sequence[ModuleType]]:
        module = hooks_of(code, form, self.chosen.built, usercode.load)
        hooks = {name: getattr(module, name) for name in HOOKS if callable(getattr(module, name, None))}
        hooks |= {
            name: functools.partial(hook, original=original_of(part, form))
            for name, hook in hooks.items()
            if ORIGINAL in usercode.wanted_names(hook)
        }
        return SimpleNamespace(**hooks), usercode.own_modules()

    def _stretch(self, part: parts.Part, form: Form, named: Named) -> Form | None:
        """The original runs once on copies, to show which outputs such a call has."""
        if named.get(parts.MAKE) != form.scalars.get(parts.MAKE):
            return None
        spare = duplicate(
            named, [name for name, each in tensors_in(named).items() if not isinstance(each, torch.nn.Parameter)]
        )
        with torch_modes.rehearsal(named):
            exchange = calls.observed(lambda: part.with_own(spare)(**spare), spare)[1]
        if exchange.form.results != form.results:
            return None
        size = form.size | exchange.form.size
        return dataclasses.replace(form, size=size, arrays=calls.signature(named)[0], outputs=exchange.form.outputs)

    def _replacement(self, part: parts.Part, chooser: Chooser) -> parts.Handler:
        compiled, inside = functools.cache(lambda: torch.compile(part.original, dynamic=False)), [False]

        def call(args: tuple[Any, ...], options: Named) -> Any:
            if inside[0]:  # a variant may call the function that it replaces
                return part.original(*args, **options)
            named = part.values(args, options)
            inside[0] = True
            try:
                decision = chooser.counted(named)
                if not (decision.form and decision.call):
                    is_compiled = decision.form and decision.form.choice.compiled
                    return (compiled() if is_compiled else part.original)(*args, **options)
                is_tracked = torch.is_grad_enabled()
                outputs = self._tracked(decision.call, decision.form, named) if is_tracked else decision.call(named)
            finally:
                inside[0] = False
            return self._returns[str(decision.form.size[SIZE])](named | outputs)

        return call

    def _tracked(self, call: Call, form: Form, named: Named) -> Named:
        """The outputs, with their place in autograd's graph."""
        trained = {name: each for name, each in tensors_in(named).items() if each.requires_grad}
        is_checked = trained.keys() <= set(self._table.gradients)
        if not trained or (is_checked and call.keeps_graph):
            return call(named)
        new = [name for name, each in form.outputs.items() if each.start not in form.arrays]

        def backward(upstream: Named) -> list[Any]:
            if not (is_checked and isinstance(call, BothPasses)):
                raise RuntimeError(
                    f"the backward pass of {self.chosen.at} was never checked. Add `gradients` to the model's study."
                )
            given = {name: upstream[name].contiguous() for name in form.upstream}
            found = dict(zip(self._table.gradients, call.gradients(named, given), strict=True))
            return [found[name] for name in trained]

        return dict(zip(new, _Opaque.apply(lambda: call(named), new, backward, *trained.values()), strict=True))


class _Opaque(torch.autograd.Function):  # type: ignore[misc]
    """Stands in autograd's graph for code that it cannot follow, so that no gradient is silently lost."""

    @staticmethod
    def forward(ctx: Any, call: Callable[[], Named], names: list[str], backward: Any, *_: Any) -> tuple[Any, ...]:
        ctx.names, ctx.pull = names, backward
        outputs = call()
        return tuple(outputs[name] for name in names)

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        return None, None, None, *ctx.pull(dict(zip(ctx.names, upstream, strict=True)))


class Applied:
    """The winners of some sites, in one model. It is also a block, at whose end they are taken out."""

    def __init__(self, model: Any, chosen: Sequence[sites.Chosen], nearest: bool = False) -> None:
        self.sites = [Site(model, each, nearest) for each in chosen]
        for first, second in itertools.combinations(self.sites, 2):
            for a, b in itertools.product(first.parts, second.parts):
                if a.path == b.path or (
                    type(a) is type(b) and (parts.lies_in(a.path, b.path) or parts.lies_in(b.path, a.path))
                ):
                    raise KernelrankError(
                        f"the sites {first.chosen.at!r} of {first.chosen.study} and {second.chosen.at!r} of "
                        f"{second.chosen.study} overlap, at {max(a.path, b.path, key=len)}. Apply only one of them."
                    )

    def install(self) -> None:
        for site in self.sites:
            site.install()

    def undo(self) -> None:
        """Bring the model back to what it was."""
        for site in self.sites:
            site.undo()

    def calls(self) -> Any:
        """A DataFrame: how often each site was called, and how often the original ran since nothing was checked."""
        import pandas as pd

        rows = [(site.chosen.at, *site.counts, site.chosen.study) for site in self.sites]
        return pd.DataFrame(rows, columns=["at", "calls", "fallbacks", "study"])

    def __enter__(self) -> "Applied":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()
