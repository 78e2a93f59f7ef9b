"""The libraries that are worth importing before a variant's process is forked."""

import contextlib
import importlib
from collections.abc import Iterable, Sequence

from kernelrank.config.variant import Variant

# By package, what to import.
MODULES = {"cupy": "cupy", "torch": "torch", "triton": "kernelrank.measure.gpu.in_triton"}


def libraries_of(variants: Sequence[Variant]) -> list[str]:
    wanted = {name for variant in variants if variant.uses_buffers for name in variant.packages()}
    wanted |= {"cupy" for variant in variants if variant.uses_cupy}
    wanted |= {"torch" for variant in variants if variant.dialect.in_torch}
    return [name for name in MODULES if name in wanted]


def import_libraries(names: Iterable[str]) -> None:
    """The slow part of a start. It needs neither the card's lock nor a context, and makes none."""
    for name in names:
        with contextlib.suppress(Exception):  # missing or broken: what needs it will say so
            importlib.import_module(MODULES.get(name, name))
