"""Triton's start-up, in two parts that can be done before a variant is there."""

import contextlib
import importlib
from typing import Any

import triton
import triton.language as tl


def hash_compiler() -> None:
    """Triton does this before its first launch, in a function that releases keep in different modules."""
    for module in ("triton.runtime.cache", "triton.compiler.compiler"):
        with contextlib.suppress(AttributeError):
            importlib.import_module(module).triton_key()


def warm(ones: Any) -> None:
    """Load Triton's driver, and run its compiler once: a forked process has yet to page that code in."""
    _touch[(1,)](ones, len(ones))
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.always_compile = True
        _touch[(1,)](ones, len(ones), num_warps=2)


@triton.jit
def _touch(x, count):  # type: ignore[no-untyped-def]  # Triton reads annotations itself
    places = tl.arange(0, 256)
    values = tl.load(x + places, places < count)
    for _ in range(count):
        values = tl.exp(values - tl.max(values)) / tl.sum(values)
    tl.store(x + places, values, places < count)
