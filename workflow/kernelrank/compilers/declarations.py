"""The names of functions and of their parameters, read from CUDA source. Their types come from the compiler."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from kernelrank.support import code_text
from kernelrank.support.cpp_names import bracketed, split_list

ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__cluster_dims__|__maxnreg__|__attribute__|__align__|alignas|__declspec|noexcept)"
    r"\s*\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)|\[\[.*?\]\]"
)
DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
# Literals are matched so that the brackets in them are not.
TOKEN = re.compile(r'R"(\w*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)\'(?:\\.|[^\'\\\n])+\'|[{}();]')
NAMESPACE = re.compile(r'\bnamespace\s*([\w:]*)\s*$|\bextern\s*"C(?:\+\+)?"\s*$')
CLASS = re.compile(r"(?<!enum )\b(?:struct|class)\s+(\w+)\s*(?:final\s*)?(?:<[^(){}]*>\s*)?(?::[^(){}]*)?$")
TEMPLATE = re.compile(r"\btemplate\s*<((?:[^<>]|<[^<>]*>)*)>")
QUALIFIER = re.compile(r"\b(?:const|volatile|struct|enum|__restrict(?:__)?|__grid_constant__)\b")
TYPE_WORDS = {"int", "unsigned", "signed", "long", "short", "char", "float", "double", "bool", "void"}


@dataclass(frozen=True)
class Declared:
    """A parameter of a function or of a template, as it is written."""

    name: str | None
    type: str
    default: str | None = None


@dataclass(frozen=True)
class Function:
    name: str
    namespace: tuple[str, ...]
    classes: tuple[str, ...]
    space: str  # "global", "device" or "host"
    parameters: tuple[Declared, ...]
    template: tuple[Declared, ...] | None
    body: str | None = field(compare=False, default=None)  # None: it is only declared

    @property
    def qualified(self) -> str:
        return "::".join((*self.namespace, *self.classes, self.name))

    def __str__(self) -> str:
        return f"{self.qualified}({', '.join(parameter.type for parameter in self.parameters)})"


@dataclass(frozen=True)
class Declarations:
    functions: list[Function]
    constants: list[str]  # the qualified names of `__constant__` variables that have no initial value
    declared_names: set[str]  # parameters of functions and templates, which a macro of the same name would break

    @property
    def kernels(self) -> dict[str, Function]:
        return {each.qualified: each for each in self.functions if each.space == "global" and each.body is not None}

    def named(self, name: str) -> list[Function]:
        """What `name` may mean, with or without its namespaces. A prototype lends its default arguments."""
        found = [each for each in self.functions if f"::{each.qualified}".endswith(f"::{name.removeprefix('::')}")]
        found = [each for each in found if each.qualified == name.removeprefix("::")] or found
        prototypes = [each for each in found if each.body is None]
        defined = [_with_defaults(each, prototypes) for each in found if each.body is not None]
        return list(dict.fromkeys(defined or prototypes))

    def words_reached(self, start: Function) -> set[str]:
        """Every word in a function's body, in those of the functions that it mentions, and so on."""
        words, pending = {start.name}, {start.name}
        while pending:
            bodies = " ".join(each.body or "" for each in self.functions if each.name in pending)
            pending = set(re.findall(r"\w+", bodies)) - words
            words |= pending
        return words


def read_declarations(texts: Iterable[str]) -> Declarations:
    parts = [_read(text) for text in texts]
    return Declarations(
        [function for part in parts for function in part.functions],
        [name for part in parts for name in part.constants],
        {name for part in parts for name in part.declared_names},
    )


@functools.lru_cache(maxsize=2048)  # every point of a sweep reads the same files
def _read(text: str) -> Declarations:
    code = DIRECTIVE.sub("", code_text.without_c_comments(text))
    # The preprocessor spells these out.
    code = ATTRIBUTE.sub(" ", re.sub(r"__attribute__\(\((global|device|host|constant)\)\)", r"__\1__", code))
    functions, constants = [], []
    for head, body, namespace, classes in _statements(code):
        if "__constant__" in head and "=" not in head and body is None:
            names = (_declared(f"int {part}").name for part in split_list(head))
            constants += ["::".join((*namespace, name)) for name in names if name]
        else:
            functions += _functions(head, body, namespace, classes)
    lists = [function.parameters for function in functions if function.body is not None]
    lists += [_list(match[1]) for match in TEMPLATE.finditer(code)]
    return Declarations(functions, constants, {each.name for names in lists for each in names if each.name})


def _statements(code: str) -> Iterator[tuple[str, str | None, tuple[str, ...], tuple[str, ...]]]:
    """What stands in namespaces and classes: each head, its braces' contents, and the scopes around it."""
    scopes: list[tuple[bool, list[str]]] = []
    start = parentheses = 0
    tokens = TOKEN.finditer(code)
    for token in tokens:
        parentheses = max(parentheses + (token[0] == "(") - (token[0] == ")"), 0)
        if parentheses or token[0] not in ("{", "}", ";"):
            continue
        head, start, body = code[start : token.start()].strip(), token.end(), None
        if token[0] == "}":
            del scopes[-1:]
        elif token[0] == "{" and (scope := NAMESPACE.search(head) or CLASS.search(head)):
            scopes.append((scope.re is CLASS, re.findall(r"\w+", scope[1] or "")))
        else:
            if token[0] == "{":
                end = _closing_brace(tokens, len(code))
                body, start = code[start:end], end + 1
            namespace, classes = (tuple(n for kind, names in scopes if kind is k for n in names) for k in (False, True))
            yield head, body, namespace, classes


def _closing_brace(tokens: Iterator[re.Match[str]], otherwise: int) -> int:
    depth = 1
    for token in tokens:
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return token.start()
    return otherwise


def _functions(head: str, body: str | None, namespace: tuple[str, ...], classes: tuple[str, ...]) -> list[Function]:
    """One, or several if #if chooses between lists of parameters."""
    template = None
    if keyword := re.search(r"\btemplate\s*(?=<)", head):
        head = head[keyword.end() :]
        _, end = next(bracketed(head, "<"), (0, 0))
        template, head = _list(head[1:end]), head[end + 1 :]
    found = []
    for start, end in bracketed(head, "("):
        if name := re.search(r"[\w>*&]\s*\b([A-Za-z_]\w*)\s*$", head[max(start - 300, 0) : start]):
            found.append((name[1], _list(head[start + 1 : end])))
        if re.match(r"\s*(?:const\s*)?(?::|->|requires\b)", head[end + 1 :]):
            break
    space = "global" if "__global__" in head else "host" if "__host__" in head or "__device__" not in head else "device"
    return [
        Function(name, namespace, classes, space, parameters, template, body)
        for name, parameters in found
        if name == found[-1][0]
    ]


def _list(text: str) -> tuple[Declared, ...]:
    return () if text.strip() == "void" else tuple(map(_declared, split_list(text)))


def _declared(text: str) -> Declared:
    declarator, *default = re.split(r"(?<![=!<>])=(?!=)", " ".join(text.split()), maxsplit=1)
    declarator = re.sub(r"\b(?:__restrict(?:__)?|__grid_constant__)\b ?", "", declarator).strip()
    match = re.search(r"\(\s*[*&]\s*(\w+)\s*\)", declarator) or re.search(r"(?<![\w:])(\w+)\s*(?:\[.*\])?$", declarator)
    value = default[0].strip() if default else None
    if not match or match[1] in TYPE_WORDS or not QUALIFIER.sub("", declarator[: match.start(1)]).strip():
        return Declared(None, declarator, value)
    return Declared(match[1], (declarator[: match.start(1)] + declarator[match.end(1) :]).strip(), value)


def bare_type(written: str) -> str:
    """For comparing two spellings of a type."""
    return "".join(QUALIFIER.sub("", written).split())


def _with_defaults(function: Function, prototypes: list[Function]) -> Function:
    types = [bare_type(each.type) for each in function.parameters]
    for prototype in prototypes:
        if [bare_type(each.type) for each in prototype.parameters] == types:
            pairs = zip(function.parameters, prototype.parameters, strict=True)
            parameters = tuple(replace(own, default=own.default or other.default) for own, other in pairs)
            function = replace(function, parameters=parameters)
    return function
