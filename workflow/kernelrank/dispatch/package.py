"""The functions of an exported package."""

import importlib
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from kernelrank.dispatch.calling import NONE, Held, Named
from kernelrank.dispatch.choosing import Chooser
from kernelrank.dispatch.reference import Reference
from kernelrank.dispatch.table import Code, Form, Table
from kernelrank.support import nesting


def hooks_of(code: Code, form: Form, folder: str, load: Callable[[str], Any]) -> Any:
    """Compiled code has no hooks of its own, and kernelrank makes them."""
    if code.details is None:
        return load(code.module)
    return importlib.import_module(code.module).hooks(code.details, form, folder)


class Package:
    def __init__(self, table: Table, name: str, folder: str) -> None:
        """`name` is the package under which the project's files lie."""
        self.table, self._name, self._folder = table, name, folder
        self.reference = Reference(table, lambda: self._module(table.problem or ""))
        self._exact = Chooser(table, self._load)
        self._nearest = Chooser(table, self._load, self.reference.stretched)
        first = next(iter(table.forms.values()))
        self._required = set.intersection(
            *({*nesting.roots(form.arrays), *nesting.roots(form.scalars)} for form in table.forms.values())
        )
        self._names = {*first.size, *(n for f in table.forms.values() for n in nesting.roots([*f.arrays, *f.scalars]))}
        self._accepted: set[tuple[str, ...]] = set()
        self.operator: Any = None
        if table.in_torch or "torch" in sys.modules or any(code.library == "torch" for code in table.codes.values()):
            from kernelrank.dispatch.in_torch import Operator

            self.operator = Operator(self, name) if Operator.can_serve(table) else None
        self._is_compiling = sys.modules["torch"].compiler.is_compiling if self.operator else bool

    def _module(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self._name}.{name}")

    def _load(self, code: Code, form: Form) -> tuple[Any, Sequence[ModuleType]]:
        hooks = hooks_of(code, form, self._folder, self._module)
        return hooks, [module for name, module in list(sys.modules.items()) if name.startswith(self._name + ".")]

    def run(self, nearest: bool = False, **inputs: Any) -> Any:
        """The outputs, as the problem's reference returns them, from the best variant for these inputs.

        Inputs that were never checked go to the reference, or with `nearest=True` to the nearest measured size.
        """
        inputs = {**self.table.settled, **inputs}
        if self._is_compiling() or (self.table.gradients and self.operator and self._needs_operator(inputs, nearest)):
            return self._whole(*self.operator(inputs, nearest))
        return self._whole(*self.outputs(inputs, nearest))

    def prepare(self, **held: Any) -> Callable[..., Any]:
        """`run` with these inputs filled in. They must stay as they are, so that a variant's `setup` runs only once."""
        given = self.table.settled | held

        def run(nearest: bool = False, **inputs: Any) -> Any:
            promised = dict.fromkeys(held.keys() - inputs.keys(), run)
            return self._whole(*self.outputs(given | inputs, nearest, promised))

        return run

    def counts(self) -> dict[str, int]:
        """How many calls there were, and how many went to the reference because nothing was checked for them."""
        both = self._exact, self._nearest
        return {"calls": sum(each.calls for each in both), "fallbacks": sum(each.fallbacks for each in both)}

    def chooser(self, nearest: bool) -> Chooser:
        return self._nearest if nearest else self._exact

    def _needs_operator(self, inputs: Named, nearest: bool) -> bool:
        """Autograd knows nothing of a variant that does its own backward pass."""
        if not any(getattr(inputs.get(name), "requires_grad", False) for name in self.table.gradients):
            return False
        call = self.chooser(nearest).choose(inputs).call
        return bool(call and not call.keeps_graph)

    def outputs(self, inputs: Named, nearest: bool = False, held: Held = NONE) -> tuple[Named, Named]:
        """By flat name, and the outline of each."""
        if (names := tuple(inputs)) not in self._accepted:
            self._require(names)
        decision = (self._nearest if nearest else self._exact).counted(inputs)
        if decision.call and decision.form:
            return decision.call(inputs, held), decision.form.results
        return self.reference(inputs, decision.form)[:2]

    def _require(self, names: tuple[str, ...]) -> None:
        missing, unknown = self._required - set(names), set(names) - self._names
        if missing or unknown:
            mistake = f"got {min(unknown)!r}" if unknown else f"lacks {min(missing)!r}"
            wanted = sorted(self._required - self.table.settled.keys())
            raise TypeError(f"{self.table.study}: run() {mistake}. Its inputs are: {', '.join(wanted)}")
        self._accepted.add(names)

    def _whole(self, outputs: Named, results: Named) -> Any:
        if outputs.keys() != results.keys():
            outputs = {name: nesting.filled(outline, outputs) for name, outline in results.items()}
        return outputs["out"] if self.table.is_bare else outputs
