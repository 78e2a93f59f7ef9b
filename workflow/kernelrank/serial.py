"""Dataclasses to JSON and back. Every job imports this, so it stays clear of pydantic's start-up cost."""

import dataclasses
import functools
import json
import math
import types
import typing
from pathlib import Path
from typing import Any, TypeVar

from kernelrank import files
from kernelrank.errors import KernelrankError

T = TypeVar("T")


def plain(value: Any) -> Any:
    """`value` as dicts, lists and scalars. JSON has no NaN or infinity, so they become null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}


def dumps(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(value), indent=indent, ensure_ascii=False)


def save(path: str | Path, value: Any, indent: int | None = None) -> None:
    files.write(path, dumps(value, indent) + "\n")


def load(path: str | Path, kind: type[T], newest_format: int | None = None) -> T:
    return loads(files.read_text(path), kind, str(path), newest_format)


def loads(text: str, kind: type[T], origin: str, newest_format: int | None = None) -> T:
    """Parse a record. With `newest_format`, it must carry a `format` number that is no newer."""
    try:
        data = json.loads(text)
        if newest_format is not None and data["format"] > newest_format:
            raise KernelrankError(too_new(origin, data["format"], newest_format))
        return restore(data, kind)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise KernelrankError(f"{origin}: is not a kernelrank {kind.__name__.lower()} file: {reason}") from None


def too_new(origin: str, found: int, newest: int) -> str:
    return f"{origin}: has format {found}, and this kernelrank reads up to format {newest}. Upgrade kernelrank."


def restore(data: Any, kind: type[T]) -> T:
    """The inverse of `plain`. Unknown keys are ignored and absent ones take their defaults."""
    return typing.cast(T, _restore(data, kind))


@functools.cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _restore(data: Any, kind: Any) -> Any:
    if kind is float and data is None:
        return math.nan
    if kind in (str, int, float, bool):
        return _expect(data, (int, float) if kind is float else kind)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        options = [option for option in arguments if option is not type(None)]
        return _restore(data, options[0]) if data is not None and len(options) == 1 else data
    if origin is list:
        return [_restore(item, arguments[0]) for item in _expect(data, list)]
    if origin is tuple:
        return tuple(_restore(item, part) for item, part in zip(_expect(data, list), arguments, strict=True))
    if origin is dict:
        return {key: _restore(item, arguments[1]) for key, item in _expect(data, dict).items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        _expect(data, dict)
        return kind(**{name: _restore(data[name], hint) for name, hint in _field_types(kind).items() if name in data})
    return data


def _expect(data: Any, kind: type | tuple[type, ...]) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"unexpected value {str(data)[:40]!r}")
    return data
