"""The modules or the function that a site names, and a call of one of them as named values."""

import contextlib
import copy
import fnmatch
import functools
import inspect
import operator
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernelrank.analysis.sites import pattern_of
from kernelrank.dispatch import written
from kernelrank.dispatch.choosing import is_plain
from kernelrank.dispatch.torch_modes import AUTOCAST, as_called, autocast_now
from kernelrank.models.model import Named
from kernelrank.support import digests, usercode
from kernelrank.support.errors import KernelrankError, suggestion

# Among a call's values: tells apart modules that have the same weights' shapes and other code inside.
MAKE = "_make"
HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# The name of a value, and the dict and the key that it lies at.
Place = tuple[str, dict[str, Any], str]
# Takes a call's arguments, those in order and those by name, and gives its result.
Handler = Callable[[tuple[Any, ...], Named], Any]


@functools.cache
def _untraced() -> Any:
    """Made on first use, since it imports the compiler."""
    return torch.compiler.disable(lambda function, args, options: function(args, options))


class _Replacement:
    """torch.compile goes around it. Other callers are spared what that costs."""

    def __init__(self, part: "Part", function: Handler) -> None:
        functools.update_wrapper(self, part.original, updated=())  # callers such as transformers' read the signature
        self.part, self._function, self._untraced = part, function, _untraced()

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling():
            return self._untraced(self._function, args, options)
        return self._function(args, options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the model gets its own code back, since this is bound to the first one's weights."""
        return operator.getitem, ((self.part.original,), 0)


class Part:
    """A function. Each call of it goes through `replace`, while that is in force."""

    def __init__(self, path: str, original: Callable[..., Any], holders: list[tuple[dict[str, Any], str]]) -> None:
        self.original: Callable[..., Any] = original.part.original if isinstance(original, _Replacement) else original
        self.path, self._holders, self._signature = path, holders, _signature(self.original)
        self._before: list[Any] = []
        self._binders: dict[Any, Callable[[tuple[Any, ...], Named], Named]] = {}
        self._places: list[Place] = []  # of its own values
        self._watched: list[dict[Any, Any]] = []
        self._as_found: list[dict[Any, Any]] = []

    def replace(self, function: Handler) -> None:
        """An earlier replacement is undone."""
        for holder, key in self._holders:
            if isinstance(earlier := holder.get(key), _Replacement):
                earlier.part.undo()
        self._before, replacement = [holder.get(key) for holder, key in self._holders], _Replacement(self, function)
        for holder, key in self._holders:
            holder[key] = replacement

    def undo(self) -> None:
        for (holder, key), before in zip(self._holders, self._before, strict=False):
            holder.pop(key) if before is None else holder.update({key: before})
        self._before = []

    def arguments(self, args: tuple[Any, ...], options: Named) -> Named:
        """By name, with the defaults."""
        return self._binder(len(args), options, [])(args, options)

    def own(self) -> Named:
        """What it goes by, beside a call's arguments."""
        if self._watched != self._as_found:
            self._look_inside()
        return {name: holder[key] for name, holder, key in self._places} | autocast_now()

    def values(self, args: tuple[Any, ...], options: Named) -> Named:
        """Both of those. `inspect` is slow, so it is asked once for each way to call."""
        if self._watched != self._as_found:
            self._look_inside()
        way = (len(args), *options) if options else len(args)
        if way not in self._binders:
            self._binders[way] = self._binder(len(args), options, self._places)
        named = self._binders[way](args, options)
        return named | autocast_now() if torch._C._is_any_autocast_enabled() else named

    def _look_inside(self) -> None:
        """A function has nothing inside."""

    def _binder(self, count: int, options: Named, places: list[Place]) -> Callable[[tuple[Any, ...], Named], Named]:
        self._signature.bind(*[None] * count, **options)
        found = {name: f"holders[{number}][{key!r}]" for number, (name, _, key) in enumerate(places)}
        defaults = {name: each.default for name, each in self._signature.parameters.items()}
        for number, (name, each) in enumerate(self._signature.parameters.items()):
            if each.kind is each.VAR_POSITIONAL:
                found[name] = f"args[{number}:]"
            elif each.kind is not each.VAR_KEYWORD:
                is_given = number < count and each.kind is not each.KEYWORD_ONLY
                found[name] = f"args[{number}]" if is_given else f"defaults[{name!r}]"
        found |= {name: f"options[{name!r}]" for name in options}
        holders = tuple(holder for _, holder, _ in places)
        return written.function("args, options", written.dictionary(found), holders=holders, defaults=defaults)

    def _by_name(self, function: Callable[..., Any], named: Named, own: Named) -> Callable[..., Any]:
        """The function, for values like these. What goes where is settled here, outside the original's time."""
        in_order: list[str] = []
        keywords: list[str] = []
        parameters = self._signature.parameters
        rest = next((name for name, each in parameters.items() if each.kind is each.VAR_POSITIONAL), "")
        for name, each in parameters.items():
            if each.kind is each.VAR_KEYWORD:
                keywords += [key for key in named if key not in (*own, *parameters, AUTOCAST)]
            elif name not in named or name == rest:
                continue
            elif each.kind is not each.KEYWORD_ONLY and (rest or each.default is each.empty):
                in_order.append(name)
            elif named[name] is not each.default:
                keywords.append(name)

        def call(**given: Any) -> Any:
            return function(*map(given.get, in_order), *given.get(rest, ()), **{key: given[key] for key in keywords})

        return as_called(call, named)

    def with_own(self, named: Named, compiled: bool = False) -> Callable[..., Any]:
        """Its own code as a function of named values, with the weights that are among these."""
        function = torch.compile(self.original) if compiled else self.original
        return self._by_name(function, named, {})


class ModulePart(Part):
    def __init__(self, path: str, module: Any) -> None:
        super().__init__(path, module.forward, [(vars(module), "forward")])
        self.module = module
        self._look_inside()

    def _look_inside(self) -> None:
        """A winner skips the modules inside, and their hooks. So with others there, a call is of another make."""
        modules = list(self.module.modules())
        hooks = [getattr(each, name) for each in modules[1:] for name in HOOKS]
        self._watched = [*(each._modules for each in modules), *hooks]
        self._as_found = list(map(dict, self._watched))
        kinds = [type(each).__name__ for each in modules]
        make = digests.digest([*kinds, *(place for place, each in enumerate(hooks) for _ in each)])
        self._places = [place for place in _places(self.module) if place[0] not in self._signature.parameters]
        self._places.append((MAKE, {MAKE: make}, MAKE))
        self._binders.clear()
        self._copy: tuple[list[Any], Any] = ([], self.module)

    def with_own(self, named: Named, compiled: bool = False) -> Callable[..., Any]:
        own = self.own()
        pairs = [(each, named.get(name, each)) for name, each in own.items() if torch.is_tensor(each)]
        given = [new for _, new in pairs]
        if all(old is new for old, new in pairs):
            function = self.original
        else:
            if len(given) != len(self._copy[0]) or any(a is not b for a, b in zip(given, self._copy[0], strict=True)):
                self._copy = given, copy.deepcopy(self.module, {id(old): new for old, new in pairs})
            function = self._copy[1].forward
        function = torch.compile(function) if compiled else function
        return self._by_name(function, named, own)


def _places(module: Any) -> Iterator[Place]:
    for path, each in module.named_modules():
        attributes = [
            key
            for key, value in vars(each).items()
            if (torch.is_tensor(value) or is_plain(value)) and not key.startswith("_")
            if key != "training" or each is module
        ]
        for holder, keys in ((each._parameters,) * 2, (each._buffers,) * 2, (vars(each), attributes)):
            for key in keys:
                name = re.sub(r"\W", "_", f"{path}.{key}".lstrip("."))
                yield "_" * name[0].isdigit() + name, holder, key


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """torch keeps those of its built-in functions apart, and transformers turns some functions into modules."""
    try:
        return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except ValueError:
        known = inspect.signature(torch.overrides.get_testing_overrides().get(function, lambda *args: None))
    # That list lacks the newer keywords.
    rest = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)
    return known.replace(parameters=[*(each for each in known.parameters.values() if each.kind != rest.kind), rest])


def find(model: Any, at: str) -> list[Part]:
    """Of modules that lie inside each other, the outer one."""
    modules = dict(model.named_modules())
    paths = [path for path, each in modules.items() if type(each).__name__ == at]
    paths = paths or [path for path in modules if path and fnmatch.fnmatchcase(path, at)]
    if paths:
        return [ModulePart(path, modules[path]) for path in paths if not any(lies_in(path, each) for each in paths)]
    sources = {sys.modules.get(type(each).__module__) for each in modules.values()} | {*usercode.own_modules()}
    spaces = [vars(each) for each in sources if each]
    if part := _function(at, spaces):
        return [part]
    known = [*(type(each).__name__ for each in modules.values()), *map(pattern_of, modules)]
    known += [name for space in spaces for name, each in space.items() if _is_defined_in(each, space)]
    near = suggestion(at, known) or next((f"Did you mean {e!r}?" for e in known if at.lower() in e.lower()), "")
    raise KernelrankError(f"the model has no site {at!r}. {near or '`kernelrank sites` lists them.'}")


def lies_in(path: str, other: str) -> bool:
    return path != other and (not other or path.startswith(other + "."))


def _is_defined_in(value: Any, space: dict[str, Any]) -> bool:
    return inspect.isfunction(value) and value.__module__ == space["__name__"]


def _is_function(value: Any) -> bool:
    return callable(value) and not inspect.isclass(value)


def _function(at: str, spaces: list[dict[str, Any]]) -> Part | None:
    """It is replaced where it is defined, and wherever the model's files have imported it."""
    origin, _, name = at.rpartition(".")
    stem = origin.rpartition(".")[2]
    homes = [each for each in spaces if stem in ("", os.path.splitext(os.path.basename(each.get("__file__") or ""))[0])]
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        if not any(_is_function(each.get(name)) for each in homes) and inspect.ismodule(
            home := pkgutil.resolve_name(origin)
        ):
            homes = [vars(home)]
    found = [each[name] for each in homes if _is_function(each.get(name))]
    if not found:
        return None
    # The model's file may be loaded twice, once by its own name and once as a study's.
    holders = {(id(s), key): (s, key) for s in (*homes, *spaces) for key, v in s.items() if any(v is f for f in found)}
    return Part(at, found[0], list(holders.values()))
