"""Rewriting the imports between a project's files, for another place. Every line keeps its number."""

import ast
import os
from collections.abc import Callable, Collection, Sequence

from kernelrank.support import code_text

# From a module's path, without .py, to the dots and names that import it.
Spelling = Callable[[str], str]


def relative_to(path: str) -> Spelling:
    """Inside a package that has the project's tree."""

    def spell(module: str) -> str:
        parts = os.path.relpath(module or ".", os.path.dirname(path) or ".").split(os.sep)
        return "." * (1 + parts.count("..")) + ".".join(part for part in parts if part not in (".", ".."))

    return spell


def from_root(root: str) -> Spelling:
    """With this folder on the import path."""
    return lambda module: ".".join(part for part in os.path.relpath(module or ".", root).split(os.sep) if part != ".")


def rewritten(path: str, text: str, own: Collection[str], folders: Sequence[str], spell: Spelling) -> str:
    """`own` are the project's files, and `folders` those on the import path."""

    def located(module: str) -> str | None:
        top = module.partition(".")[0]
        for folder in folders:
            stem = os.path.normpath(os.path.join(folder, top))
            if any(each == f"{stem}.py" or (each.startswith(stem + os.sep) and each.endswith(".py")) for each in own):
                return os.path.normpath(os.path.join(folder, *module.split(".")))
        return None

    def statement(place: str, names: str) -> str:
        return f"from {origin} import {names}" if (origin := spell(place)) else f"import {names}"

    def single(module: str, name: str) -> str:
        folder, stem = os.path.split(located(module) or "")
        return statement(folder, stem + f" as {name}" * (name != stem))

    def replaced(node: ast.AST) -> list[str] | None:
        if isinstance(node, ast.ImportFrom) and not node.level and (place := located(node.module or "")):
            return [statement(place, ", ".join(map(ast.unparse, node.names)))]
        if not isinstance(node, ast.Import) or not any(located(alias.name) for alias in node.names):
            return None
        made = []
        for alias in node.names:
            top = alias.name.partition(".")[0]
            if not located(alias.name):
                made.append(f"import {ast.unparse(alias)}")
            else:
                made.append(single(alias.name, alias.asname or top))
                made += [single(top, top)] * (not alias.asname and top != alias.name)
        return made

    lines = text.encode().split(b"\n")  # the tree counts columns in bytes
    found = [node for node in ast.walk(code_text.python_tree(text) or ast.Pass()) if isinstance(node, ast.stmt)]
    for node in sorted(found, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        if (made := replaced(node)) and all(_is_python(each) for each in made):
            first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
            joined = lines[first][: node.col_offset] + "; ".join(made).encode() + lines[last][node.end_col_offset :]
            lines[first : last + 1] = [joined] + [b""] * (last - first)
    return b"\n".join(lines).decode()


def _is_python(statement: str) -> bool:
    """A folder's name may be none that Python can spell."""
    return code_text.python_tree(statement) is not None
