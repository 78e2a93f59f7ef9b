"""Lists, tuples and dicts of arrays, as flat names such as `parts[0]` and an outline that puts them together again."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Named = dict[str, Any]
Test = Callable[[Any], bool]


@dataclass(frozen=True)
class Slot:
    """In an outline, the place of the value with this flat name."""

    name: str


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
        return dict(zip(model, values, strict=True))
    if hasattr(model, "_make"):
        return model._make(values)
    return values if isinstance(model, list) else tuple(values)


def split(name: str, value: Any, opens: Test, is_leaf: Test, leaves: Named) -> Any:
    """The outline of a value, whose leaves are added to `leaves`. What is no leaf stays in the outline."""
    if opens(value):
        return _rebuilt(value, [split(f"{name}[{key}]", item, opens, is_leaf, leaves) for key, item in items(value)])
    if not is_leaf(value):
        return value
    leaves[name] = value
    return Slot(name)


def _is_slot(value: Any) -> bool:
    return isinstance(value, Slot)


def slots(outline: Any) -> list[str]:
    return [outline.name] if _is_slot(outline) else [name for _, item in items(outline) for name in slots(item)]


def filled(outline: Any, leaves: Mapping[str, Any]) -> Any:
    if _is_slot(outline):
        return leaves[outline.name]
    return _rebuilt(outline, [filled(item, leaves) for _, item in items(outline)]) if slots(outline) else outline


def assembled(outlines: Mapping[str, Any], leaves: Mapping[str, Any]) -> Named:
    """The leaves, and each whole that they are enough for."""
    wholes = {name: filled(each, leaves) for name, each in outlines.items() if leaves.keys() >= set(slots(each))}
    return {name: leaf for name, leaf in leaves.items() if root(name) not in wholes} | wholes


def plain(outline: Any) -> Any:
    """With no named tuple, whose class another process may not have."""
    parts = [plain(item) for _, item in items(outline)]
    return _rebuilt(() if isinstance(outline, tuple) else outline, parts) if parts else outline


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


def sketch(outline: Any) -> str:
    if isinstance(outline, Mapping):
        return "{" + ", ".join(f"{key!r}: {sketch(item)}" for key, item in outline.items()) + "}"
    if isinstance(outline, list | tuple):
        return "[" + ", ".join(map(sketch, outline)) + "]"
    return outline.name if _is_slot(outline) else repr(outline)
