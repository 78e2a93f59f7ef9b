"""The whole numbers that a file assigns at its top level, which are a KernelBench problem's sizes."""

import ast
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from kernelrank.config import expressions


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        for pair in zip(target.elts, value.elts, strict=True):
            yield from _assigned(*pair)
    elif isinstance(target, ast.Name) and isinstance(value, ast.Tuple | ast.List):
        yield from ((f"{target.id}_{index}", item) for index, item in enumerate(value.elts))
    elif isinstance(target, ast.Name):
        yield target.id, value


def _nodes(tree: ast.Module) -> dict[str, ast.expr]:
    """The last assignment to each name. In `a = b = 8`, the value goes by the first name."""
    pairs = [
        (node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value)
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
    ]
    return {name: item for target, value in pairs for name, item in _assigned(target, value)}


def sizes(tree: ast.Module) -> dict[str, int]:
    """Those that are computed from others are left out, and follow them. The items of `shape` are shape_0, shape_1."""
    found = {}
    for name, node in _nodes(tree).items():
        if not any(isinstance(part, ast.Name | ast.Div) for part in ast.walk(node)):
            with contextlib.suppress(expressions.ExpressionError):
                if type(value := expressions.evaluate(ast.unparse(node), {})) is int:
                    found[name] = value
    return found


def overridden(tree: ast.Module, values: Mapping[str, Any]) -> ast.Module:
    """Raises KeyError for a name that the file does not assign."""
    nodes = _nodes(tree)
    replacements = {nodes[name]: value for name, value in values.items()}

    class Replacing(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if node in replacements:
                return ast.copy_location(ast.Constant(replacements[node]), node)
            return self.generic_visit(node)

    return ast.Module([Replacing().visit(node) for node in tree.body], [])
