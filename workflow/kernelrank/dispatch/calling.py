"""One variant at one form of the inputs, called as it was when it was checked."""

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

from kernelrank.dispatch import arrays, naming, torch_modes, tuning, written
from kernelrank.dispatch.table import Code, Form, Output, gradient_of
from kernelrank.support import nesting

Named = dict[str, Any]
# The inputs that the caller promises not to change, each with a token of that promise.
Held = Mapping[str, object]
NONE: Held = MappingProxyType({})
HOOKS = ("setup", "reset", "run", "collect")


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """With the function applied to each array in it."""
    if arrays.is_array(value):
        return function(value)
    leaves: Named = {}
    whole = nesting.opened(value, arrays.is_array)
    outline = nesting.split("", whole, lambda each: nesting.holds(each, arrays.is_array), arrays.is_array, leaves)
    return nesting.filled(outline, {name: function(leaf) for name, leaf in leaves.items()})


def duplicate(inputs: Named, changed: Collection[str]) -> Named:
    """With copies of the `changed` arrays, and with new objects around all, since a call may change those too."""
    flat = {name: each for name, each in nesting.flattened(inputs, arrays.is_array).items() if arrays.is_array(each)}
    kept = {id(each): each for each in flat.values()} | {id(flat[name]): arrays.copied(flat[name]) for name in changed}
    return copy.deepcopy(inputs, kept)


class Call:
    """Allocates what the variant fills, runs its hooks, and gives all outputs by their flat names."""

    def __init__(self, hooks: Any, modules: Sequence[ModuleType], code: Code, form: Form, inputs: Named) -> None:
        """`modules` are all of the variant's own. Later inputs are like these."""
        self._code, self._form = code, form
        self.keeps_graph = code.library == "torch"  # autograd can go back through it
        flat = nesting.flattened(inputs, arrays.is_array)
        self._first = next(name for name, value in flat.items() if arrays.is_array(value))
        self._is_flat = flat.keys() == inputs.keys()
        self._caller, self._device = arrays.library_of(flat[self._first]) or "", arrays.device_of(flat[self._first])
        self._converts = {arrays.library_of(value) for value in flat.values()} - {code.library, None}
        self._updated = {name: each.start for name, each in form.outputs.items() if each.start in flat}
        self._pins = tuning.pins(modules, form.choice.tuned)
        functions = {name: each for name in HOOKS if callable(each := getattr(hooks, name, None))}
        offered = [*inputs, *form.results, "state"]
        self._asked = {name for each in functions.values() for name in naming.asked(each, offered)}
        asked = [name for name in form.outputs if self._asked & {name, nesting.root(name)}]
        self.filled = [name for name in asked if name not in self._updated]
        self._started = self._starter()
        names = [*inputs, *self._whole(dict.fromkeys([*self._updated, *self.filled]))]
        self._setup = self._bound(functions.get("setup"), names)
        self._reset, self._run, self._collect = (
            self._bound(functions.get(name), [*names, "state"] if self._setup else names) for name in HOOKS[1:]
        )
        self._sole = next(iter(form.outputs)) if len(form.results) == 1 == len(form.outputs) else ""
        self._ready: type | None = None  # the class of a result that is this output as it stands
        self._state: Named = {}
        self._prepared_for: list[_Stamp] | None = None
        self._copies: set[str] | None = None  # the outputs that it returns in memory which it uses again
        self._places: dict[tuple[type, ...], dict[str, int]] = {}  # of the outputs in a tuple, by its items' classes

    def _starter(self) -> Callable[[Named], Named]:
        """From the flat inputs, it gives the outputs that are there before the variant runs."""
        starts = {name: f"flat[{start!r}]" for name, start in self._updated.items()}
        starts |= {name: f"made(flat[{self._first!r}], *specs[{name!r}])" for name in self.filled}
        specs = {name: (each.shape, each.dtype, each.start == "zero") for name, each in self._form.outputs.items()}
        return written.function("flat", written.dictionary(starts), made=arrays.made, specs=specs)

    def _whole(self, outputs: Named) -> Named:
        results = self._form.results
        return outputs if outputs.keys() <= results.keys() else nesting.assembled(results, outputs)

    def _bound(self, function: Callable[..., Any] | None, names: list[str]) -> Any:
        """A function of all names, which passes on those that this one asks for."""
        if function is None:
            return None
        size = self._form.size | self._form.choice.params
        size = naming.with_torch_dtypes(function, size) if self._code.library == "torch" else size
        passed = {name: f"size[{name!r}]" for name in naming.asked(function, size)}
        passed |= {name: f"named[{name!r}]" for name in naming.asked(function, names)}
        call = torch_modes.as_called(function, self._form.scalars)
        return written.function("named", f"call({written.keywords(passed)})", call=call, size=size)

    def asks_for(self, name: str) -> bool:
        return name in self._asked

    def __call__(self, inputs: Named, held: Held = NONE) -> Named:
        if self._copies is None:
            return self._first_call(inputs, held)
        if not self._converts:
            return self._outputs(inputs, inputs, held)
        library = self._code.library
        with arrays.on_stream_of(self._caller, library) if self._device == "cuda" else contextlib.nullcontext():
            there = functools.partial(arrays.converted, library=library, device=self._device)
            outputs = self._outputs({name: mapped(value, there) for name, value in inputs.items()}, inputs, held)
            return {name: arrays.converted(value, self._caller, self._device) for name, value in outputs.items()}

    def _first_call(self, inputs: Named, held: Held) -> Named:
        """A rehearsal, on copies of what it may change, shows whether the next call would overwrite its result."""
        spare = duplicate(inputs, self._updated.values())
        self._copies = set()
        try:
            held = dict.fromkeys(inputs, object()) | dict(held)
            with torch_modes.rehearsal(inputs):
                earlier = Call.__call__(self, spare, held)
            outputs = Call.__call__(self, inputs, held)
        except BaseException:
            self._copies = None
            raise
        self._copies = {
            name
            for name, value in outputs.items()
            if name not in self._updated and arrays.is_array(value) and name in earlier
            if arrays.address(value) == arrays.address(earlier[name])
        }
        if arrays.is_array(outputs.get(self._sole)) and not (self._updated or self._copies):
            self._ready = type(outputs[self._sole])
        return outputs | {name: arrays.copied(outputs[name]) for name in self._copies}

    def _outputs(self, own: Named, given: Named, held: Held) -> Named:
        outputs = self._started(own if self._is_flat else nesting.flattened(own, arrays.is_array))
        named = self._whole(outputs) | own if outputs else own
        for tuner, cache in self._pins:
            tuner.cache = cache
        if self._setup:
            self._set_up(named, given, held)
            named = named | self._state
        if self._reset:
            self._reset(named)
        result = self._run(named)
        if self._collect and (collected := self._collect(named)) is not None:
            result = collected
        if type(result) is self._ready:
            return {self._sole: result}
        for name, value in self._by_name(result).items():
            if name not in self._updated:
                outputs[name] = arrays.copied(value) if name in (self._copies or ()) else value
            elif value is not outputs[name] and self._code.library != "jax":
                outputs[name][...] = value
            else:
                outputs[name] = value
        return outputs

    def _by_name(self, result: Any) -> Named:
        results = self._form.results
        if type(result) is tuple and (places := self._places_in(result)):
            return {name: result[place] for name, place in places.items()}
        if self._sole and arrays.is_array(result):
            return {self._sole: result}
        result = nesting.opened(result, arrays.is_array)
        if not (arrays.is_array(result) or isinstance(result, dict | list | tuple | int | float) or _is_number(result)):
            return {}
        return nesting.returned(result, results, self._updated, arrays.is_array)

    def _places_in(self, result: tuple[Any, ...]) -> dict[str, int]:
        """Empty, unless it holds only arrays and None. Matching it anew would take longer than a launch."""
        kinds = tuple(map(type, result))
        if kinds not in self._places:
            marks = tuple(None if each is None else place for place, each in enumerate(result))
            is_flat = all(each is None or arrays.is_array(each) for each in result)
            self._places[kinds] = (
                nesting.returned(marks, self._form.results, self._updated, lambda each: type(each) is int)
                if is_flat
                else {}
            )
        return self._places[kinds]

    def _set_up(self, named: Named, given: Named, held: Held) -> None:
        """Again whenever what it has prepared may have changed. Only torch can tell that an array has not."""
        prepared = {name: given[name] for name in self._code.prepares if name in given}
        flat = nesting.flattened(prepared, arrays.is_array)
        now = [_Stamp(value, _version(value), held.get(nesting.root(name))) for name, value in flat.items()]
        if self._prepared_for is None or not all(map(_Stamp.is_same, self._prepared_for, now)):
            self._state = {"state": self._setup(named)}
            self._prepared_for = now


class _Stamp(NamedTuple):
    value: Any
    version: object
    promise: object

    def is_same(self, other: "_Stamp") -> bool:
        if not arrays.is_array(other.value):
            return bool(self.value == other.value)
        is_promised = self.promise is not None and self.promise is other.promise
        return self.value is other.value and (
            is_promised or (self.version is not None and self.version == other.version)
        )


class BothPasses(Call):
    """A variant that does its own backward pass. For the forward one alone, the outputs' gradients are zeros."""

    def __init__(
        self, hooks: Any, modules: Sequence[ModuleType], code: Code, form: Form, inputs: Named, wanted: Sequence[str]
    ) -> None:
        self._forward, self._wanted = form, [gradient_of(name) for name in wanted]
        more = {gradient_of(name): Output(*form.arrays[name][:2]) for name in wanted}
        results = form.results | {name: nesting.Slot(name) for name in more}
        both = dataclasses.replace(form, outputs=form.outputs | more, results=results)
        super().__init__(hooks, modules, code, both, inputs | dict.fromkeys(map(gradient_of, form.upstream)))
        self.keeps_graph = False

    def __call__(self, inputs: Named, held: Held = NONE) -> Named:
        first, specs = nesting.flattened(inputs, arrays.is_array)[self._first], self._forward.outputs
        zeros = {
            name: arrays.made(first, specs[name].shape, specs[name].dtype, True) for name in self._forward.upstream
        }
        outputs = super().__call__(inputs | {gradient_of(name): each for name, each in zeros.items()}, held)
        return {name: outputs[name] for name in specs}

    def gradients(self, inputs: Named, upstream: Named) -> list[Any]:
        plain = {name: mapped(value, lambda array: array.detach()) for name, value in inputs.items()}
        outputs = super().__call__(plain | {gradient_of(name): each for name, each in upstream.items()})
        return [outputs[name] for name in self._wanted]


def call_for(
    hooks: Any, modules: Sequence[ModuleType], code: Code, form: Form, inputs: Named, wanted: Sequence[str]
) -> Call:
    if wanted and any(name.startswith(gradient_of("")) for name in inspect.signature(hooks.run).parameters):
        return BothPasses(hooks, modules, code, form, inputs, wanted)
    return Call(hooks, modules, code, form, inputs)


def _is_number(value: Any) -> bool:
    return type(value).__module__ == "numpy"


def _version(value: Any) -> object:
    version = arrays.version(value)
    return None if version is None else (version, value.data_ptr())
