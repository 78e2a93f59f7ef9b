"""An exported package as a custom operator of torch's, which `torch.compile` and CUDA graphs can hold."""

import re
from typing import TYPE_CHECKING, Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from kernelrank.dispatch import arrays
from kernelrank.dispatch.calling import BothPasses, Named
from kernelrank.dispatch.table import Table
from kernelrank.support import nesting

if TYPE_CHECKING:
    from kernelrank.dispatch.package import Package

TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str"}


class Operator:
    """It takes the arrays and then the scalars, in the problem's order, and returns the outputs that are new."""

    @staticmethod
    def can_serve(table: Table) -> bool:
        """A schema has fixed arguments, of plain types."""
        schemas = {
            repr([list(form.arrays), [(name, type(each)) for name, each in form.scalars.items()], form.results])
            for form in table.forms.values()
        }
        scalars = next(iter(table.forms.values())).scalars
        return (
            not table.is_ragged
            and len(schemas) == 1
            and all(type(each) in TYPES and name.isidentifier() for name, each in scalars.items())
        )

    def __init__(self, package: "Package", name: str) -> None:
        self._package, table = package, package.table
        form = next(iter(table.forms.values()))
        self._arrays, self._results, self._nests = list(form.arrays), form.results, form.nests
        self._updated = {name: each.start for name, each in form.outputs.items() if each.start in form.arrays}
        self._new = [name for name in form.outputs if name not in self._updated]
        self._upstream = form.upstream
        self._sizes = [name for name in form.size if name not in form.scalars and name.isidentifier()]
        self._names = [*self._arrays, *form.scalars, *self._sizes, "nearest"]
        self._required = len(form.arrays) + len(form.scalars)
        words = {each: re.sub(r"\W+", "_", each).strip("_") for each in self._arrays}
        changed = [each for each in self._arrays if each in self._updated.values()]
        listed = [f"Tensor{f'(a{changed.index(each)}!)' if each in changed else ''} {words[each]}" for each in words]
        listed += [f"{TYPES[type(value)]} {each}" for each, value in form.scalars.items()]
        listed += [f"{TYPES[type(form.size[each])]}? {each}=None" for each in self._sizes] + ["bool nearest=False"]
        space = "kernelrank_" + re.sub(r"\W", "_", name.rpartition(".")[0], flags=re.ASCII)
        self.op = torch.library.custom_op(
            f"{space}::run",
            self._forward,
            mutates_args=[words[each] for each in changed],
            schema=f"({', '.join(listed)}) -> ({', '.join(['Tensor'] * len(self._new))})",
        )
        self.op.register_fake(self._fake)
        # The backward pass runs the forward one again, which would draw other numbers.
        if table.gradients and not (table.is_random or changed):
            self._back = torch.library.custom_op(
                f"{space}::backward",
                self._gradients,
                mutates_args=(),
                schema=f"(Tensor[] upstream, {', '.join(listed)}) -> Tensor[]",
            )
            self._back.register_fake(self._fake_gradients)
            self.op.register_autograd(self._backward, setup_context=self._keep)

    def __call__(self, inputs: Named, nearest: bool) -> tuple[Named, Named]:
        """As `Package.outputs`, in code that torch.compile can trace."""
        flat = dict(inputs)
        for name, outline in self._nests.items():
            _gather(outline, inputs[name], flat)
        given = [
            flat[name] if place < self._required else flat.get(name) for place, name in enumerate(self._names[:-1])
        ]
        result = self.op(*given, nearest)
        new = [result] if len(self._new) == 1 else result or []
        outputs = {name: new[place] for place, name in enumerate(self._new)}
        return outputs | {name: flat[start] for name, start in self._updated.items()}, self._results

    def _named(self, arguments: tuple[Any, ...]) -> tuple[Named, bool]:
        """torch leaves out the last arguments where they have their defaults."""
        flat = {name: each for name, each in zip(self._names, arguments, strict=False) if each is not None}
        nearest = flat.pop("nearest", False)
        return nesting.assembled(self._nests, flat), nearest

    @staticmethod
    def _packed(tensors: list[Any]) -> Any:
        return tensors[0] if len(tensors) == 1 else tuple(tensors) or None

    def _forward(self, *arguments: Any) -> Any:
        with torch.no_grad():
            outputs = self._package.outputs(*self._named(arguments))[0]
        return self._packed(_own([outputs[name] for name in self._new], arguments))

    def _fake(self, *arguments: Any) -> Any:
        """The shapes that were checked are known. At others the reference tells them."""
        inputs, first = self._named(arguments)[0], arguments[0]
        given = dict(zip(self._arrays, arguments, strict=False))
        for form in self._package.table.forms.values():
            same = (tuple(each.shape) == form.arrays[n].shape for n, each in given.items())
            alike = (arrays.dtype_of(each) == form.arrays[n].dtype for n, each in given.items())
            settings = (
                inputs.get(n, each) == each for n, each in (form.size | form.scalars).items() if type(each) is not float
            )
            if all(alike) and all(same) and all(settings):
                specs = [form.outputs[name] for name in self._new]
                return self._packed([arrays.made(first, spec.shape, spec.dtype, False) for spec in specs])
        if self._package.table.in_torch:
            outputs = self._package.reference(inputs, in_place=False)[0]
        else:
            plain = [_concrete(each) for each in arguments]
            with unset_fake_temporarily(), torch.utils._python_dispatch._disable_current_modes():
                zeros = [torch.zeros(each[0], **each[1]) if isinstance(each, tuple) else each for each in plain]
                outputs = self._package.reference(self._named(tuple(zeros))[0], in_place=False)[0]
        return self._packed([first.new_empty(outputs[name].shape, dtype=outputs[name].dtype) for name in self._new])

    def _keep(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[: len(self._arrays)])
        ctx.others = inputs[len(self._arrays) :]

    def _backward(self, ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        wanted = self._package.table.gradients
        needed = [each for name, each in zip(self._new, upstream, strict=True) if name in self._upstream]
        found = dict(zip(wanted, self._back(needed, *ctx.saved_tensors, *ctx.others), strict=True))
        for name, needs in zip(self._arrays, ctx.needs_input_grad, strict=False):
            if needs and name not in wanted:
                raise RuntimeError(f"the gradient of {name} was never checked. Add it to the study's `gradients`.")
        return tuple(found.get(name) for name in self._names[: len(ctx.needs_input_grad)])

    def _gradients(self, upstream: list[Any], *arguments: Any) -> list[Any]:
        (inputs, nearest), wanted = self._named(arguments), self._package.table.gradients
        decision, given = (
            self._package.chooser(nearest).choose(inputs),
            dict(zip(self._upstream, upstream, strict=True)),
        )
        given = {name: each.contiguous() for name, each in given.items()}
        if isinstance(decision.call, BothPasses):
            return _own(decision.call.gradients(inputs, given), (*upstream, *arguments))
        # Inside an operator, torch has turned autograd off.
        keys = torch._C.DispatchKey
        with (
            torch._C._SetExcludeDispatchKeyGuard(keys.AutogradFunctionality, False),
            torch._C._SetExcludeDispatchKeyGuard(keys.ADInplaceOrView, False),
            torch.enable_grad(),
        ):
            leaves = {name: inputs[name].detach().requires_grad_() for name in wanted}
            inputs = {name: each.detach() if torch.is_tensor(each) else each for name, each in inputs.items()} | leaves
            call = decision.call if decision.call and decision.call.keeps_graph else None
            outputs = call(inputs) if call else self._package.reference(inputs, decision.form)[0]
            found = torch.autograd.grad([outputs[name] for name in given], list(leaves.values()), list(given.values()))
        return _own(list(found), (*upstream, *arguments))

    def _fake_gradients(self, upstream: list[Any], *arguments: Any) -> list[Any]:
        inputs = self._named(arguments)[0]
        return [inputs[name].new_empty(inputs[name].shape) for name in self._package.table.gradients]


def _gather(outline: Any, value: Any, flat: Named) -> None:
    if isinstance(outline, nesting.Slot):
        flat[outline.name] = value
    for key, item in nesting.items(outline):
        _gather(item, value[key], flat)


def _concrete(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return [int(length) for length in value.shape], {"dtype": value.dtype, "device": value.device}
    return int(value) if isinstance(value, torch.SymInt) else value


def _own(outputs: list[Any], arguments: tuple[Any, ...]) -> list[Any]:
    """Each as the fake form promises: contiguous, and with memory that no argument and no other output has."""
    taken, owned = {each.untyped_storage().data_ptr() for each in arguments if torch.is_tensor(each)}, []
    for output in (torch.as_tensor(each).contiguous() for each in outputs):
        is_shared = output.untyped_storage().data_ptr() in taken or output.storage_offset()
        owned.append(output.clone() if is_shared else output)
        taken.add(owned[-1].untyped_storage().data_ptr())
    return owned
