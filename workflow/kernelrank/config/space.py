"""The points of a sweep that meet its condition."""

import ast
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from kernelrank.config import expressions
from kernelrank.formats.measurements import Value, Values

Choices = Mapping[str, Sequence[Value]]
Indices = tuple[int, ...]  # of each param's value


def point(choices: Choices, indices: Sequence[int]) -> Values:
    return {name: values[index] for (name, values), index in zip(choices.items(), indices, strict=True)}


def _conditions(node: ast.expr) -> list[str]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [text for part in node.values for text in _conditions(part)]
    return [ast.unparse(node)]


def _test(text: str, choices: Choices, size: Values) -> tuple[list[int], Callable[[Indices], bool]]:
    """The places of the params that it names, and a test of their indices that works each case out once."""
    used = {name: values for name, values in choices.items() if name in expressions.names(text)}
    holds = functools.cache(lambda indices: bool(expressions.evaluate(text, size | point(used, indices))))
    return [list(choices).index(name) for name in used], holds


def within(choices: Choices, where: Sequence[str], size: Values) -> Iterator[Indices]:
    """In order. A condition is tested as soon as its params are chosen, so a large space is soon cut down."""
    tests: list[list[tuple[list[int], Callable[[Indices], bool]]]] = [[] for _ in range(len(choices) + 1)]
    depth = 0
    for text in (text for each in where for text in _conditions(expressions.parse(each))):
        places, holds = _test(text, choices, size)
        # One that may divide by zero waits for those before it, which may be its guard.
        depth = max(max(places, default=-1) + 1, depth if "/" in text or "%" in text else 0)
        tests[depth].append((places, holds))
        depth = max(index for index, each in enumerate(tests) if each)
    lengths = [len(values) for values in choices.values()]

    def extend(start: Indices) -> Iterator[Indices]:
        if all(holds(tuple(start[place] for place in places)) for places, holds in tests[len(start)]):
            if len(start) == len(lengths):
                yield start
            else:
                for index in range(lengths[len(start)]):
                    yield from extend((*start, index))

    return extend(())
