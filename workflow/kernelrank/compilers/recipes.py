"""The settings that a file turns out to need, found by changing one at a time in answer to the compiler's error."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from kernelrank.compilers.diagnostics import Refusal
from kernelrank.compilers.flags import specific
from kernelrank.compilers.unit import Unit
from kernelrank.support import files

T = TypeVar("T")

NEEDS_SPECIFIC = re.compile(
    r"not supported on \.target|cannot be compiled for architecture|_is_(?:not|only)_supported_"
)
NEEDS_RELOCATABLE = re.compile(r"requires separate compilation mode")


@dataclass(frozen=True)
class Recipe:
    arch: str
    shielded: bool = False  # system headers do not see the params
    relocatable: bool = False  # for kernels that launch kernels


def until_built(unit: Unit, attempt: Callable[[Recipe], T]) -> T:
    recipe = Recipe(unit.first_arch, relocatable=unit.options.relocatable)
    while True:
        try:
            return attempt(recipe)
        except Refusal as refusal:
            if (better := _adjusted(recipe, refusal, unit)) == recipe:
                raise
            recipe = better


def _adjusted(recipe: Recipe, refusal: Refusal, unit: Unit) -> Recipe:
    if NEEDS_SPECIFIC.search(refusal.text):
        return replace(recipe, arch=specific(recipe.arch))
    if NEEDS_RELOCATABLE.search(refusal.text):
        return replace(recipe, relocatable=True)
    in_system_header = refusal.file and not (refusal.key or refusal.missing_header or unit.owns(refusal.file))
    return replace(recipe, shielded=True) if in_system_header and unit.macros else recipe


def define_params(unit: Unit, recipe: Recipe, folder: Path) -> tuple[list[str], str]:
    """The options, and the lines before the source, that make macros of the params.

    A param such as T breaks every header that has a T. Shielded, the params are defined after the compiler's own
    headers, and each system header is reached through one of the same name in `folder`, which hides them meanwhile.
    """
    if not recipe.shielded:
        return [f"-D{name}={value}" for name, value in unit.macros.items()], ""
    names = [*unit.macros, "KERNELRANK_PARAMS"]
    show = "".join(f"#define {name} {unit.macros.get(name, '')}\n" for name in names)
    hide = "".join(f"#undef {name}\n" for name in names)
    for header in unit.system_headers:
        if not header.startswith("/") and ".." not in header:
            real = f"#include_next <{header}>\n"
            files.write(folder / header, f"#ifdef KERNELRANK_PARAMS\n{hide}{real}{show}#else\n{real}#endif\n")
    return [f"-I{folder}"], show
