"""Arithmetic on size and param names. It is parsed and walked, never given to `eval`."""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, cast

from kernelrank.formats.measurements import Value
from kernelrank.support import code_text

# Real launch expressions are a few dozen characters; this also bounds their depth.
MAX_LENGTH = 300
# No size or launch needs more than 64 bits. Stopping at 128 keeps 9**9**9 from taking forever.
MAX_BITS = 128
PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


class ExpressionError(ValueError):
    pass


def _divide(left: Any, right: Any) -> Any:
    return -(-left // right) if isinstance(left, int) and isinstance(right, int) else left / right


def _power(base: Any, exponent: Any) -> Any:
    if abs(exponent) > MAX_BITS:
        raise OverflowError
    return base**exponent


BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: lambda left, right: left * _power(2, right),
    ast.RShift: operator.rshift,
}
UNARY: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Not: operator.not_}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda first, *rest: min((first, *rest)),
    "max": lambda first, *rest: max((first, *rest)),
    "next_pow2": lambda value: 1 << max(0, math.ceil(value) - 1).bit_length(),
}


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"an expression may have at most {MAX_LENGTH} characters")
    try:
        return cast(ast.expr, code_text.parsed(text.strip().replace("×", "*"), "eval").body)
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise ExpressionError(f"{text!r} is not an arithmetic expression") from None


def names(text: str) -> set[str]:
    return {node.id for node in ast.walk(parse(text)) if isinstance(node, ast.Name)} - FUNCTIONS.keys()


def evaluate(text: str, values: Mapping[str, Any]) -> Any:
    """The value of `text`. Between whole numbers, `/` rounds up."""
    try:
        return _walk(parse(text), values)
    except ExpressionError:
        raise
    except ZeroDivisionError:
        raise ExpressionError(f"{text!r} divides by zero") from None
    except OverflowError:
        raise ExpressionError(f"{text!r} is too large") from None
    except (TypeError, ValueError):
        raise ExpressionError(f"{text!r} does arithmetic on something that is not a number") from None


def whole(text: str, values: Mapping[str, Any]) -> int:
    value = evaluate(text, values)
    if isinstance(value, str) or value != int(value):
        raise ExpressionError(f"{text!r} must be a whole number, but is {value!r}")
    return int(value)


def number(text: str) -> int | float:
    """A number as people type it: 4096, 1_000_000, 1e6, 2**20, 0.5. `1e6` is whole and `2.0` is not."""
    text = text.strip()
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        return int(text)
    value = evaluate(text, {})
    if isinstance(value, str | bool):
        raise ExpressionError(f"{text!r} is not a number")
    if isinstance(value, float) and value.is_integer() and re.search(r"[eE]\+?\d", text):
        return int(value)
    return value if isinstance(value, int) else float(value)


def fill(text: str, values: Mapping[str, Value]) -> str:
    """Replace each {name} that `values` has. Other braces stay as they are."""
    return PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), text)


def _walk(node: ast.expr, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=str() as text):
            return text
        case ast.Constant(value=int() | float() as constant):
            return _bounded(constant)
        case ast.Name(id=name):
            if name not in values:
                known = f"; the names here are {', '.join(values)}" if values else ""
                raise ExpressionError(f"unknown name {name!r}{known}")
            return values[name]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in BINARY:
            return _bounded(BINARY[type(op)](_bounded(_walk(left, values)), _bounded(_walk(right, values))))
        case ast.UnaryOp(op=unary, operand=operand) if type(unary) in UNARY:
            return UNARY[type(unary)](_walk(operand, values))
        case ast.BoolOp(op=logic, values=parts):
            return (all if isinstance(logic, ast.And) else any)(_walk(part, values) for part in parts)
        case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in COMPARISONS for op in ops):
            terms = [_walk(term, values) for term in (left, *rest)]
            return all(COMPARISONS[type(op)](a, b) for op, a, b in zip(ops, terms, terms[1:], strict=False))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            return FUNCTIONS[name](*(_bounded(_walk(argument, values)) for argument in arguments))
        case ast.BinOp(op=ast.BitXor()):
            raise ExpressionError("write a power as **, not ^")
        case ast.Tuple():
            raise ExpressionError("write a number without commas (1_000_000), and a list in square brackets")
    raise ExpressionError(
        f"only + - * / // % ** << >>, comparisons, and, or, not and {', '.join(FUNCTIONS)} are allowed"
    )


def _bounded(value: Any) -> Any:
    if isinstance(value, str | complex):
        raise TypeError
    if not abs(value) < 2**MAX_BITS:
        raise OverflowError
    return value
