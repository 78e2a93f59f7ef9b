"""The files behind a variant, and the key that says whether its results are current."""

import ast
import dataclasses
import functools
import glob
import hashlib
import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kernelrank import files, layout, serial
from kernelrank.config.model import Study, Variant

C_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".inl", ".inc", ".cpp", ".cc", ".c")
SOURCE_SUFFIXES = (*C_SUFFIXES, ".py", ".sh", ".ptx", ".jl", ".pl")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">\n]+)[">]', re.MULTILINE)
IMPORT = re.compile(r"^\s*(?:import|from)\s+(\w+)", re.MULTILINE)
C_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
# Hashing gigabytes of trace on every run would make a run with nothing to do slow.
MAX_HASHED_BYTES = 64 << 20
# What a variant's entry may change without changing what is measured.
NOT_MEASURED = ("name", "peer", "timeout_s", "sizes")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(serial.plain(parts)).encode()).hexdigest()[:16]


def file_digest(path: str | Path) -> str:
    """Text hashes the same however its lines end and however it is encoded."""
    status = os.stat(path)
    data = files.read_bytes(path, MAX_HASHED_BYTES)
    if status.st_size > MAX_HASHED_BYTES:
        data += f"{status.st_size} {status.st_mtime_ns}".encode()
    elif str(path).endswith(SOURCE_SUFFIXES) or b"\0" not in data:
        data = files.decode(data).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def variant_key(study: Study, variant: Variant) -> str:
    """Covers all that affects the measurement, and nothing of the machine, so recordings can be held against it."""
    # Fields at their defaults are left out, so that a release which adds one keeps every key.
    entry = {name: value for name, value in _changed_fields(variant).items() if name not in NOT_MEASURED}
    sizes = {name: study.sizes[name] for name in variant.sizes}
    paths = variant_files(variant) + (with_dependencies([study.problem]) if study.problem else [])
    paths += [path for pattern in variant.depends for path in _matches(pattern)]
    return digest(entry, sizes, study.check_sizes, [file_digest(path) for path in paths])


def _changed_fields(record: Any) -> Any:
    if isinstance(record, list):
        return [_changed_fields(item) for item in record]
    if isinstance(record, dict):
        return {key: _changed_fields(item) for key, item in sorted(record.items())}
    if not dataclasses.is_dataclass(record):
        return record
    values = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    return {field.name: _changed_fields(value) for field, value in values if value not in (field.default, [], {})}


def variant_files(variant: Variant) -> list[str]:
    """The variant's own source first, then what it includes or imports."""
    if variant.trace:
        return variant.trace.paths
    roots = [variant.source or "", *(launch.source for launch in variant.launches)]
    if program := variant.program:
        words = [word for word in program.command[1:] if word.endswith(SOURCE_SUFFIXES)]
        words += [word for word in program.command[:1] if "/" in word and not os.path.isabs(word)]
        roots += [os.path.join(program.cwd or "", word) for word in words]
        roots += [program.program] if program.program and not program.build else []
    return with_dependencies(roots, include_folders(variant.flags))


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
    return _python_references(files.read_text(path)) if path.endswith(".py") else ()


@functools.cache
def _python_references(text: str) -> tuple[str, ...]:
    """Cached by text, since a study's variants share their problem and helpers, and every run looks at them all."""
    names: list[str] = []
    for node in ast.walk(_python_tree(text) or ast.Pass()):
        if isinstance(node, ast.Import):
            for alias in node.names:
                names += _module_files(alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            parts = [".."] * (node.level - 1) + (node.module.split(".") if node.module else [])
            for alias in node.names:
                names += _module_files([*parts, alias.name])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.endswith(C_SUFFIXES):
            names.append(node.value[:1000].replace("\0", ""))
    return tuple(dict.fromkeys(names))


def imported_packages(paths: Iterable[str]) -> list[str]:
    texts = (files.read_text(path) for path in paths if path.endswith(".py"))
    return sorted({name for text in texts for name in IMPORT.findall(text)})


def _module_files(parts: list[str]) -> Iterator[str]:
    for length in range(1, len(parts) + 1):
        stem = os.path.join(*parts[:length])
        yield from (f"{stem}.py", f"{stem}/__init__.py")


def _matches(pattern: str) -> list[str]:
    paths: list[Path] = []
    for match in map(Path, glob.glob(pattern, recursive=True)):
        paths += match.rglob("*") if match.is_dir() else [match]
    generated = {"__pycache__", ".git", "recording", layout.RESULTS.name}
    return sorted({str(path) for path in paths if path.is_file() and not generated.intersection(path.parts)})


def _python_tree(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def without_c_comments(text: str) -> str:
    return C_COMMENT_OR_STRING.sub(lambda m: m[0] if m[0][0] == '"' else " " + "\n" * m[0].count("\n"), text)


def idea(path: str, text: str) -> str:
    """The docstring or comment that a source file opens with."""
    if path.endswith(".py") and (tree := _python_tree(text)) and (docstring := ast.get_docstring(tree)):
        return docstring
    marker = "//" if path.endswith(C_SUFFIXES) else "#(?!!)"
    opening = re.match(rf"(?:#!.*\n)?\s*((?:[ \t]*{marker}.*\n)+|/\*(?s:.*?)\*/)", text)
    lines = opening[1].removesuffix("*/").splitlines() if opening else []
    return "\n".join(re.sub(r"^\s*(?://+|#+|/?\*+) ?", "", line) for line in lines).strip()


def code_lines(path: str, text: str) -> list[str]:
    """Lines that are not blank, comments or docstrings."""
    if path.endswith(C_SUFFIXES):
        return [line for line in without_c_comments(text).split("\n") if line.strip()]
    lines = text.split("\n")
    for node in ast.walk(_python_tree(text) or ast.Pass()):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            for index in range(node.lineno - 1, node.end_lineno or node.lineno):
                lines[index] = ""
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
