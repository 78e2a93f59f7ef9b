"""What the text of a source file says: its opening comment, and its code without comments."""

import ast
import re
import threading
import warnings
from typing import Any, cast

C_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".inl", ".inc", ".cpp", ".cc", ".c")
WITH_C_COMMENTS = (*C_SUFFIXES, ".ptx", ".wgsl")
SOURCE_SUFFIXES = (*WITH_C_COMMENTS, ".py", ".mojo", ".sh", ".jl", ".pl")
C_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)

_parsing = threading.Lock()


def parsed(text: str, mode: str = "exec") -> Any:
    """Points are built in threads, and neither Python 3.11's parser nor the filter of warnings allows for that."""
    with _parsing, warnings.catch_warnings(action="ignore"):
        return ast.parse(text, mode=mode)


def python_tree(text: str) -> ast.Module | None:
    try:
        return cast(ast.Module, parsed(text))
    except (SyntaxError, ValueError, RecursionError):
        return None


def without_c_comments(text: str) -> str:
    return C_COMMENT_OR_STRING.sub(lambda m: m[0] if m[0][0] == '"' else " " + "\n" * m[0].count("\n"), text)


def idea(path: str, text: str) -> str:
    """The docstring or comment that a source file opens with."""
    if path.endswith(".py") and (tree := python_tree(text)) and (docstring := ast.get_docstring(tree)):
        return docstring
    marker = "//" if path.endswith(WITH_C_COMMENTS) else "#(?!!)"
    opening = re.match(rf"(?:#!.*\n)?\s*((?:[ \t]*{marker}.*\n)+|/\*(?s:.*?)\*/)", text)
    lines = opening[1].removesuffix("*/").splitlines() if opening else []
    return "\n".join(re.sub(r"^\s*(?://+|#+|/?\*+) ?", "", line) for line in lines).strip()


def code_lines(path: str, text: str) -> list[str]:
    """Lines that are not blank, comments or docstrings."""
    if path.endswith(WITH_C_COMMENTS):
        return [line for line in without_c_comments(text).split("\n") if line.strip()]
    lines = text.split("\n")
    for node in ast.walk(python_tree(text) or ast.Pass()):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            for index in range(node.lineno - 1, node.end_lineno or node.lineno):
                lines[index] = ""
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
