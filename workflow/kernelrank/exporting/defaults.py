"""A source file with its winning params as its defaults."""

import ast
import itertools
import pprint
import re

from kernelrank.compilers.unit import Unit
from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Values
from kernelrank.support.code_text import C_SUFFIXES, without_c_comments


def with_params(path: str, text: str, variant: Variant, best: dict[str, Values], heading: str) -> str:
    """The largest size's params become the defaults, and the others stand beside them."""
    size, defaults = list(best.items())[-1]
    if not defaults:
        return text
    if path.endswith(".py"):
        table = pprint.pformat(best, width=110, sort_dicts=False)
        comment = f"# {heading}\n# The defaults above are those of size {size}."
        return f"{_with_defaults(text, defaults).rstrip()}\n\n\n{comment}\nBEST_PARAMS = {table}\n"
    if not path.endswith(C_SUFFIXES):
        return text
    unit = Unit(path, defaults, [f"-I{folder}" for folder in variant.include_folders()], arch="")
    lines = [f"// {heading}", *(f"//   {each}: {values}" for each, values in best.items())]
    # A param such as T would break the system headers, so those that the file opens with come before it.
    opening = re.match(r"(?:\s*#\s*(?:include\s*<.*>|pragma once))*", without_c_comments(text))
    headers = re.findall(r"<(.*)>", opening[0]) if opening and unit.macros else []
    lines += [f"#include <{header}>" for header in itertools.takewhile(unit.system_headers.__contains__, headers)]
    for name, value in unit.macros.items():
        lines += [f"#ifndef {name}", f"#define {name} {value}", "#endif"]
    return "\n".join([*lines, "", text])


def _with_defaults(text: str, params: Values) -> str:
    """Rewrite the signatures of run() and setup(). Params move to the end, as keywords with their values."""
    lines = text.split("\n")
    functions = [
        node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef) and node.name in ("run", "setup")
    ]
    for node in reversed(functions):
        signature = node.args
        padding: list[ast.expr | None] = [None] * (len(signature.args) - len(signature.defaults))
        positional = list(zip(signature.args, [*padding, *signature.defaults], strict=True))
        keywords = list(zip(signature.kwonlyargs, signature.kw_defaults, strict=True))
        moved = [
            (argument, ast.Constant(params[argument.arg]))
            for argument, _ in positional + keywords
            if argument.arg in params
        ]
        if not moved or node.body[0].lineno == node.lineno:
            continue
        positional, keywords = (
            [pair for pair in pairs if pair[0].arg not in params] for pairs in (positional, keywords)
        )
        signature.args, signature.defaults = [a for a, _ in positional], [d for _, d in positional if d is not None]
        signature.kwonlyargs, signature.kw_defaults = [a for a, _ in keywords + moved], [d for _, d in keywords + moved]
        end = next(
            n for n in range(node.lineno, node.body[0].lineno) if lines[n - 1].partition("#")[0].rstrip().endswith(":")
        )
        returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        lines[node.lineno - 1 : end] = [f"def {node.name}({ast.unparse(signature)}){returns}:"]
    return "\n".join(lines)
