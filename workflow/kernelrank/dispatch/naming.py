"""Functions ask for what they need by its name."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def asked(function: Callable[..., Any] | None, names: Iterable[str]) -> list[str]:
    """Those of these names that it takes. With **kwargs, all."""
    parameters = inspect.signature(function).parameters if function else dict[str, inspect.Parameter]()
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [name for name in dict.fromkeys(names) if takes_all or name in parameters]


def with_torch_dtypes(function: Callable[..., Any], size: Mapping[str, Any]) -> dict[str, Any]:
    """A word such as bfloat16 becomes torch's dtype, unless the function treats it as text."""
    torch, values = sys.modules["torch"], dict(size)
    for name, word in size.items():
        if isinstance(word, str) and isinstance(vars(torch).get(word), torch.dtype) and not _takes_text(function, name):
            values[name] = vars(torch)[word]
    return values


@functools.cache
def _takes_text(function: Callable[..., Any], name: str) -> bool:
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        return False
    return bool(
        re.search(rf"getattr\(\w+, *{name}\)|\[{name}\]|\b{name} *(: *str\b|(==|!=|in) *[(\[{{]?[\"'])", source)
    )
