"""What a WGSL file declares: entry points, variables, overrides and the layout of types. wgpu does not tell.

The text has been compiled, so it is known to be well formed.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from kernelrank.config import expressions
from kernelrank.support.dtypes import DType

SCALARS = {f"{letter}{bits}": np.dtype(f"{letter}{bits // 8}") for letter in "fiu" for bits in (16, 32, 64)} | {
    "bool": np.dtype(np.uint32)
}
# As in vec4f and mat2x2h.
SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}
ATTRIBUTE = re.compile(r"@\s*(\w+)\s*(?:\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\))?")
DECLARATION = re.compile(r"\s*(var|fn|struct|alias|const|override)\b\s*(?:<([^>]*)>)?\s*(\w+)(.*)", re.DOTALL)
# A local's name, a name before its type, any other name, or a mark.
TOKEN = re.compile(r"\b(?:let|const|var)\b\s*(?:<\w+>)?\s*(\w+)|(\w+)\s*:(?!\s*[{@])|\.\w+|(\w+)|([(){};])")


@dataclass(frozen=True)
class Declaration:
    keyword: str
    name: str
    line: int
    attributes: dict[str, str]
    space: list[str]  # of a variable, as in ["storage", "read_write"]
    rest: str  # all that follows the name

    @property
    def type(self) -> str:
        return self.rest.partition("=")[0].strip(" \t\r\n:;")

    @property
    def value(self) -> str:
        return self.rest.partition("=")[2].strip(" \t\r\n;")


@dataclass(frozen=True)
class Field:
    """A number or a vector within a type."""

    name: str
    offset: int
    scalar: str
    count: int = 1
    is_atomic: bool = False


@dataclass(frozen=True)
class Layout:
    size: int
    align: int
    fields: list[Field]  # of an array, those of its first element
    has_array: bool = False


def _without_comments(text: str) -> str:
    """Block comments nest. Lines keep their numbers."""
    kept, depth, in_line = [], 0, False
    for part in re.split(r"(//|/\*|\*/|\n)", text):
        in_line = part != "\n" and (in_line or (part == "//" and not depth))
        depth += part == "/*" and not in_line
        kept.append(part if part == "\n" or not (depth or in_line) else " ")
        depth -= part == "*/" and depth > 0
    return "".join(kept)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Those at the top level, each with its offset."""
    start = depth = 0
    for mark in re.finditer(r"[{};]", text):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth:
            yield start, text[start : mark.end()]
            start = mark.end()


def _split(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth = [""], 0
    for piece in re.split(r"(<<|[,()<>])", text):
        depth += {"(": 1, "<": 1, ")": -1, ">": -1}.get(piece, 0)
        if piece == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts if part.strip()]


def _names_from_outside(text: str) -> Iterator[str]:
    """Those that are no members, and that no parameter or local variable hides."""
    scopes, declaring, parentheses = [set[str]()], set[str](), 0
    for local, typed, word, mark in TOKEN.findall(text):
        parentheses += (mark == "(") - (mark == ")")
        if local and not parentheses:
            declaring = {local}
        elif typed and parentheses and len(scopes) == 1:
            scopes[0].add(typed)
        elif word and not any(word in scope for scope in scopes):
            yield word
        elif mark == ";":
            scopes[-1], declaring = scopes[-1] | declaring, set()
        elif mark in ("{", "}"):
            scopes = [*scopes, set()] if mark == "{" else scopes[:-1]


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Declarations:
    def __init__(self, source: str) -> None:
        text, self.named = _without_comments(source), dict[str, Declaration]()
        for offset, statement in _statements(text):
            bare = ATTRIBUTE.sub(lambda found: " " * len(found[0]), statement)
            if found := DECLARATION.match(bare):
                line = text.count("\n", 0, offset + found.start(3)) + 1
                attributes = dict(ATTRIBUTE.findall(statement[: found.start(1)]))
                rest = statement[found.start(4) :]
                self.named[found[3]] = Declaration(found[1], found[3], line, attributes, _split(found[2] or ""), rest)

    def of(self, keyword: str) -> dict[str, Declaration]:
        return {name: each for name, each in self.named.items() if each.keyword == keyword}

    @property
    def entry_points(self) -> list[str]:
        return [name for name, each in self.of("fn").items() if "compute" in each.attributes]

    def reached_from(self, function: str) -> list[Declaration]:
        """It and all that it names, at any depth, in the file's order."""
        found, pending = set(), [function]
        while pending:
            if (name := pending.pop()) in self.named and name not in found:
                found.add(name)
                each = self.named[name]
                pending += _names_from_outside(" ".join([*each.attributes.values(), each.rest]))
        return [each for name, each in self.named.items() if name in found]

    def whole(self, text: str, overrides: Mapping[str, float]) -> int | None:
        """The value of a constant expression. None if it is more than arithmetic on whole numbers."""
        plain = re.sub(r"\b[iu]32\b", "", re.sub(r"\b(0[xX][\da-fA-F]+|\d+)[iu]\b", r"\1", text))
        plain = " ".join(plain.replace("/", "//").split())
        with contextlib.suppress(expressions.ExpressionError):
            named = expressions.names(plain) & self.named.keys()
            values = {n: overrides[n] if n in overrides else self.whole(self.named[n].value, overrides) for n in named}
            return None if None in values.values() else expressions.whole(plain, values)
        return None

    def wholes(self, text: str, overrides: Mapping[str, float]) -> list[int | None]:
        return [self.whole(part, overrides) for part in _split(text)]

    def layout(self, type: str, overrides: Mapping[str, float]) -> Layout:
        """An array whose length is not known counts as one element. Textures and samplers have no fields."""
        name, _, rest = type.partition("<")
        name, inner = name.strip(), _split(rest.rpartition(">")[0])
        if declared := self.named.get(name):
            is_alias = declared.keyword == "alias"
            return self.layout(declared.value, overrides) if is_alias else self._struct(declared, overrides)
        if name in SCALARS:
            return Layout(SCALARS[name].itemsize, SCALARS[name].itemsize, [Field("", 0, name)])
        shaped = re.fullmatch(r"(?:vec|mat(\d)x)(\d)([fhiu]?)", name)
        if not (shaped or name in ("array", "atomic")):
            return Layout(0, 1, [])
        element = self.layout(inner[0] if inner else SUFFIXES[shaped[3] if shaped else ""], overrides)
        if name == "atomic":
            return Layout(element.size, element.align, [Field("", 0, element.fields[0].scalar, is_atomic=True)])
        if shaped:
            rows = int(shaped[2])
            align = _rounded_up(rows, 2) * element.size
            element = Layout(rows * element.size, align, [Field("", 0, element.fields[0].scalar, rows)])
            if not shaped[1]:
                return element
        length = int(shaped[1]) if shaped else (inner[1:] and self.whole(inner[1], overrides)) or 1
        return Layout(length * _rounded_up(element.size, element.align), element.align, element.fields, True)

    def _struct(self, declared: Declaration, overrides: Mapping[str, float]) -> Layout:
        end, widest, fields, has_array = 0, 1, list[Field](), False
        for member in _split(declared.rest.strip()[1:-1]):
            stated = {key: self.whole(text, overrides) for key, text in ATTRIBUTE.findall(member)}
            name, _, type = ATTRIBUTE.sub("", member).partition(":")
            own = self.layout(type, overrides)
            align = stated.get("align") or own.align
            start = _rounded_up(end, align)
            fields += [
                Field(each.name or name.strip(), start + each.offset, each.scalar, each.count, each.is_atomic)
                for each in own.fields
            ]
            end, widest = start + (stated.get("size") or own.size), max(widest, align)
            has_array |= own.has_array
        return Layout(_rounded_up(end, widest), widest, fields, has_array)


def can_hold(field: Field, dtype: DType) -> bool:
    """Whole numbers may differ in sign. Words also carry the types that WGSL lacks, and floats for an atomic."""
    own = SCALARS[field.scalar]
    if own.kind == "f":
        return own == dtype or (dtype.kind == "c" and dtype.itemsize == 2 * own.itemsize)
    is_alike = dtype.kind in "iu" and dtype.itemsize == own.itemsize
    return is_alike or field.is_atomic or (field.scalar == "u32" and dtype != np.float32)
