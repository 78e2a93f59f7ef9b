"""Lists, tuples and dicts of arrays, as flat names such as `parts[0]` and an outline that puts them together again."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

Named = dict[str, Any]
Test = Callable[[Any], bool]
ATOMS, CONTAINERS = frozenset({bool, int, float, str, type(None)}), (list, tuple, Mapping)


@dataclass(frozen=True)
class Slot:
    """In an outline, the place of the value with this flat name."""

    name: str


class Fields(dict[Any, Any]):
    """In an outline, an object of another class that holds arrays: its attributes, or its items."""

    kind: type = object

    def like(self, values: Iterable[Any]) -> "Fields":
        made = Fields(zip(self, values, strict=True))
        made.kind = self.kind
        return made

    def instance(self) -> Any:
        if issubclass(self.kind, Mapping):
            return self.kind(**self)
        made = object.__new__(self.kind) if self.kind is not SimpleNamespace else SimpleNamespace()
        vars(made).update(self)
        return made


class MismatchError(ValueError):
    """A value is not built as its outline is."""


def root(name: str) -> str:
    """The name of the whole that a flat name is part of."""
    return name.partition("[")[0] if name.endswith("]") else name


def roots(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(root, names)))


def items(value: Any) -> list[tuple[Any, Any]]:
    """Of a container. Anything else has none."""
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def holds(value: Any, is_leaf: Test) -> bool:
    return any(is_leaf(item) or holds(item, is_leaf) for _, item in items(value))


def _rebuilt(model: Any, values: list[Any]) -> Any:
    if isinstance(model, Mapping):
        return model.like(values) if isinstance(model, Fields) else dict(zip(model, values, strict=True))
    if hasattr(model, "_make"):
        return model._make(values)
    return values if isinstance(model, list) else tuple(values)


def mapped_items(value: Any, function: Callable[[Any], Any]) -> Any:
    """A container with the function applied to each of its items. Anything else stays as it is."""
    return _rebuilt(value, [function(item) for _, item in items(value)]) if items(value) else value


def _parts(value: Any, within: tuple[int, ...]) -> Mapping[Any, Any]:
    """A container's items, or an object's attributes. Code is never opened."""
    if type(value) in ATOMS or id(value) in within or callable(value) or isinstance(value, ModuleType):
        return {}
    return dict(items(value)) if isinstance(value, CONTAINERS) else getattr(value, "__dict__", {})


def opened(value: Any, is_leaf: Test, within: tuple[int, ...] = ()) -> Any:
    """With `Fields` in place of each object that holds a leaf, such as a model's cache."""
    parts = {} if is_leaf(value) or isinstance(value, Fields) else _parts(value, within)
    inner = [opened(item, is_leaf, (*within, id(value))) for item in parts.values()]
    if not holds(inner, is_leaf):
        return value
    if type(value) is dict or isinstance(value, list | tuple):
        return _rebuilt(value, inner)
    fields = Fields(zip(parts, inner, strict=True))
    fields.kind = type(value)
    return fields


def flattened(values: Mapping[str, Any], is_leaf: Test) -> Named:
    """By flat name, all that lies in the containers and objects that hold a leaf, and the other values whole."""
    flat: Named = {}
    for name, value in values.items():
        _flatten(name, value, is_leaf, (), flat)
    return flat


def _flatten(name: str, value: Any, is_leaf: Test, within: tuple[int, ...], flat: Named) -> bool:
    """Whether it is or holds a leaf. One pass must do, since a model's cache comes this way at every call."""
    if type(value) is Fields:  # an object that was left whole in it leads back to one around it
        split(name, value, lambda each: holds(each, is_leaf), lambda _: True, flat)
        return holds(value, is_leaf)
    is_one, holds_one = is_leaf(value), False
    inner: Named = {}
    for key, item in () if is_one else _parts(value, within).items():
        holds_one |= _flatten(f"{name}[{key}]", item, is_leaf, (*within, id(value)), inner)
    flat.update(inner if holds_one else {name: value})
    return is_one or holds_one


def split(name: str, value: Any, opens: Test, is_leaf: Test, leaves: Named) -> Any:
    """The outline of a value, whose leaves are added to `leaves`. What is no leaf stays in the outline."""
    if opens(value):
        return _rebuilt(value, [split(f"{name}[{key}]", item, opens, is_leaf, leaves) for key, item in items(value)])
    if not is_leaf(value):
        return value
    leaves[name] = value
    return Slot(name)


def outputs(result: Any, is_array: Test, unnamed: str = "out") -> tuple[Named, Named]:
    """The arrays and numbers of a result, and the outline of each of its outputs. A list of numbers is one array."""

    def opens(value: Any) -> bool:
        return isinstance(value, Mapping) or holds(value, lambda each: each is None or is_array(each))

    flat: Named = {}
    named = result if isinstance(result, Mapping) else {unnamed: result}
    return flat, {
        str(name): plain(split(str(name), value, opens, lambda each: each is not None, flat))
        for name, value in named.items()
    }


def _is_slot(value: Any) -> bool:
    return isinstance(value, Slot)


def slots(outline: Any) -> list[str]:
    return [outline.name] if _is_slot(outline) else [name for _, item in items(outline) for name in slots(item)]


def filler(outline: Any, opened: bool = False) -> Callable[[Mapping[str, Any]], Any]:
    """A function from the leaves to the whole. The outline is looked through only now."""
    if _is_slot(outline):
        return lambda leaves: leaves[outline.name]
    if not slots(outline):
        return lambda _: outline
    parts, is_object = [filler(item, opened) for _, item in items(outline)], isinstance(outline, Fields) and not opened

    def fill(leaves: Mapping[str, Any]) -> Any:
        whole = _rebuilt(outline, [part(leaves) for part in parts])
        return whole.instance() if is_object else whole

    return fill


def filled(outline: Any, leaves: Mapping[str, Any], opened: bool = False) -> Any:
    return filler(outline, opened)(leaves)


def assembled(outlines: Mapping[str, Any], leaves: Mapping[str, Any]) -> Named:
    """The leaves, and each whole that they are enough for."""
    wholes = {name: filled(each, leaves) for name, each in outlines.items() if leaves.keys() >= set(slots(each))}
    return {name: leaf for name, leaf in leaves.items() if root(name) not in wholes} | wholes


def plain(outline: Any, only_slots: bool = False) -> Any:
    """With no named tuple or object, whose class another process may not have."""
    if only_slots and not slots(outline):
        return None
    parts = [plain(item, only_slots) for _, item in items(outline)]
    model = () if isinstance(outline, tuple) else dict(outline) if isinstance(outline, Fields) else outline
    return _rebuilt(model, parts) if parts else outline


def matched(outline: Any, value: Any, is_array: Test) -> Named:
    """The leaves of a value, by the outline's names. None on either side stands for nothing."""
    if value is None or outline is None:
        return {}
    if _is_slot(outline):
        if isinstance(value, Mapping) or holds(value, is_array):
            raise MismatchError(f"{outline.name} is one array, and no {type(value).__name__}")
        return {outline.name: value}
    wanted, given = dict(items(outline)), dict(items(value))
    needed = {key for key, item in wanted.items() if item is not None}
    if not needed <= given.keys() <= wanted.keys():
        raise MismatchError(f"expected {sketch(outline)}")
    return {name: leaf for key in given for name, leaf in matched(wanted[key], given[key], is_array).items()}


def returned(value: Any, results: Mapping[str, Any], updated: Collection[str], is_array: Test) -> Named:
    """What a variant returns, by flat name. Outputs that are None, and those that are `updated`, may be left out."""
    known = {name: Slot(name) for name in slots(results)} | dict(results)
    if isinstance(value, Mapping) and value.keys() <= known.keys():
        return matched({name: known[name] for name in value}, value, is_array)
    every, mismatches = list(results.values()), []
    for listed in (every, [each for each in every if each is None or set(slots(each)) - set(updated)]):
        present = [each for each in listed if each is not None]
        for outline in (*present * (len(present) == 1), listed, present):
            try:
                return matched(outline, value, is_array)
            except MismatchError as error:
                mismatches.append(error)
    raise mismatches[0]


def sketch(outline: Any) -> str:
    if isinstance(outline, Mapping):
        return "{" + ", ".join(f"{key!r}: {sketch(item)}" for key, item in outline.items()) + "}"
    if isinstance(outline, list | tuple):
        return "[" + ", ".join(map(sketch, outline)) + "]"
    return outline.name if _is_slot(outline) else repr(outline)
