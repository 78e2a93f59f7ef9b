"""The libraries that are worth importing before a variant's process is forked."""

import contextlib
import gc
import importlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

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
    gc.disable()
    with ThreadPoolExecutor(1) as pool:
        for name in sorted(names, key=lambda name: name != "triton"):  # it hashes while the others are imported
            with contextlib.suppress(Exception):  # missing or broken: what needs it will say so
                module = importlib.import_module(MODULES.get(name, name))
                if name == "triton":
                    pool.submit(module.hash_compiler)
    gc.freeze()  # or each full collection, in this process and its children, spends 0.1 s on torch's objects
    gc.enable()
