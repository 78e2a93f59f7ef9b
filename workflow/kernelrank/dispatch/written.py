"""Functions that are written for one kind of call.

Between a model's kernels the host's caches are cold, and each loop or further call there costs about a microsecond.
"""

import functools
import keyword
from collections.abc import Callable, Mapping
from typing import Any

Function = Callable[..., Any]


def function(parameters: str, expression: str, **constants: Any) -> Function:
    """Those with the same text share their code, so that each layer of a model keeps it warm for the next."""
    made: Function = _maker(f"lambda {', '.join(constants)}: lambda {parameters}: {expression}")(**constants)
    return made


def dictionary(expressions: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{name!r}: {each}" for name, each in expressions.items()) + "}"


def keywords(expressions: Mapping[str, str]) -> str:
    """As the arguments of a call."""
    are_names = all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in expressions)
    return ", ".join(map("=".join, expressions.items())) if are_names else f"**{dictionary(expressions)}"


@functools.cache
def _maker(text: str) -> Any:
    return eval(text, {})
