"""The files and packages that a source file names: what it includes, imports or loads."""

import ast
import functools
import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelrank.support import files
from kernelrank.support.code_text import C_SUFFIXES, python_tree

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">\n]+)[">]', re.MULTILINE)


def include_folders(flags: list[str]) -> list[str]:
    return re.findall(r"^(?:-I\n?|--include-path[=\n])(.+)", "\n".join(flags), re.MULTILINE)


def with_dependencies(roots: Iterable[str], search: Iterable[str] = ()) -> list[str]:
    found: dict[str, None] = {}
    pending = list(roots)
    folders = [*search, *(os.path.dirname(root) for root in pending[:1]), ""]
    while pending:
        path = os.path.normpath(pending.pop(0))
        if path not in found and os.path.isfile(path):
            found[path] = None
            for name in _references(path):
                pending += [os.path.join(folder, name) for folder in (os.path.dirname(path), *folders)]
    return list(found)


def _references(path: str) -> Iterable[str]:
    if path.endswith(C_SUFFIXES):
        return INCLUDE.findall(files.read_text(path))
    if path.endswith(".mojo"):
        return _mojo_references(files.read_text(path))
    return _python_references(files.read_text(path)) if path.endswith(".py") else ()


def _mojo_references(text: str) -> Iterable[str]:
    """Each module that it names, the packages above it, and what may be a module among the names that it takes."""
    for dots, module, names in re.findall(
        r"^\s*(?:from|import) +(\.*)([\w.]*)(?: +import +(\([^)]*\)|.*))?", text, re.M
    ):
        parts = [".."] * (len(dots) - 1) + list(filter(None, module.split(".")))
        for each in [parts[:end] for end in range(1, len(parts) + 1)] + [
            [*parts, n] for n in re.findall(r"\w+", names)
        ]:
            yield from (os.path.join(*each) + ending for ending in (".mojo", "/__init__.mojo"))


@functools.lru_cache(maxsize=256)
def _python_references(text: str) -> tuple[str, ...]:
    """Cached by text, since a study's variants share their problem and helpers, and every run looks at them all."""
    names: list[str] = []
    for node in ast.walk(python_tree(text) or ast.Pass()):
        if isinstance(node, ast.Import):
            for alias in node.names:
                names += _module_files(alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            parts = [".."] * (node.level - 1) + (node.module.split(".") if node.module else [])
            for alias in node.names:
                names += _module_files([*parts, alias.name])
        elif (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and node.value.endswith((*C_SUFFIXES, ".wgsl"))
        ):
            names.append(node.value[:1000].replace("\0", ""))
    return tuple(dict.fromkeys(names))


def imported_packages(paths: Iterable[str]) -> list[str]:
    texts = (files.read_text(path) for path in paths if path.endswith(".py"))
    return sorted({name for text in texts for name in packages_in(text)})


@functools.lru_cache(maxsize=256)
def packages_in(text: str) -> frozenset[str]:
    nodes = list(ast.walk(python_tree(text) or ast.Pass()))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return frozenset(name.partition(".")[0] for name in names)


def _module_files(parts: list[str]) -> Iterator[str]:
    for length in range(1, len(parts) + 1):
        stem = os.path.join(*parts[:length])
        yield from (f"{stem}.py", f"{stem}/__init__.py")


def matches(pattern: str) -> list[str]:
    """Without generated folders, unless the pattern spells one out."""
    paths: list[Path] = []
    for match in map(Path, glob.glob(pattern, recursive=True)):
        paths += match.rglob("*") if match.is_dir() else [match]
    named = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts))
    folders = {folder for path in paths for folder in path.parents if not named.is_relative_to(folder)}
    generated = set(filter(_is_generated, folders))
    return sorted({str(path) for path in paths if path.is_file() and generated.isdisjoint(path.parents)})


def _is_generated(folder: Path) -> bool:
    """Python's, git's or kernelrank's own. A folder that only has the name of one of kernelrank's is the user's."""
    if folder.name == "results":
        return os.path.abspath(folder) == os.path.abspath("results") or (folder / ".pages").is_dir()
    return folder.name in ("__pycache__", ".git") or (folder / "measurements.json.xz").is_file()
