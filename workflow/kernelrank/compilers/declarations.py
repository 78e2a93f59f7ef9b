"""The names of kernels and of their parameters, read from CUDA source. Their types come from the compiler."""

import re
from dataclasses import dataclass

from kernelrank.support import code_text, dependencies, files

ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__cluster_dims__|__maxnreg__|__attribute__|__align__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
)
CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(?:if|el|endif|pragma).*", re.MULTILINE)
KERNEL = re.compile(r"\b__global__\b[\w\s]*?\b(\w+)\s*\(((?:[^()]|\([^()]*\))*)\)\s*(?:noexcept\s*)?\{")
TEMPLATE = re.compile(r"\btemplate\s*<((?:[^<>]|<[^<>]*>)*)>")
NOT_NAMES = {"const", "int", "unsigned", "long", "short", "char", "float", "double", "bool", "__restrict__", "void"}


@dataclass(frozen=True)
class Declarations:
    kernels: dict[str, list[str | None]]  # name -> its parameters' names
    templates: set[str]  # the kernels that are templates
    declared_names: set[str]  # parameters of kernels and templates, which a macro of the same name would break


def read_declarations(path: str, include_folders: list[str]) -> Declarations:
    paths = dependencies.with_dependencies([path], include_folders)
    code = code_text.without_c_comments("\n".join(map(files.read_text, paths)))
    text = ATTRIBUTE.sub(" ", CONDITIONAL.sub("", code))
    kernels: dict[str, list[str | None]] = {}
    templates = set()
    for match in KERNEL.finditer(text):
        kernels.setdefault(match[1], _names(match[2]))
        before = text[: match.start()]
        if TEMPLATE.search(before, max(before.rfind(";"), before.rfind("}"), 0)):
            templates.add(match[1])
    lists = [*kernels.values(), *(_names(match[1]) for match in TEMPLATE.finditer(text))]
    return Declarations(kernels, templates, {name for names in lists for name in names if name})


def _names(parameters: str) -> list[str | None]:
    flat = parameters
    while (simpler := re.sub(r"<[^<>]*>|\([^()]*\)|\[[^\]]*\]", " ", flat)) != flat:
        flat = simpler
    if flat.strip() in ("", "void"):
        return []
    words = [re.findall(r"\w+", part.partition("=")[0]) for part in flat.split(",")]
    return [part[-1] if len(part) > 1 and part[-1] not in NOT_NAMES else None for part in words]
