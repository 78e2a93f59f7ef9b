"""Triton's start-up. What needs no GPU happens on import, so that it can be done once before forking."""

import contextlib
import importlib

import triton
import triton.language as tl

# Before its first launch, Triton hashes its whole compiler, in a function that releases keep in different modules.
for _module in ("triton.runtime.cache", "triton.compiler.compiler"):
    with contextlib.suppress(AttributeError):
        importlib.import_module(_module).triton_key()


@triton.jit
def touch(x):  # type: ignore[no-untyped-def]  # Triton reads annotations itself
    """The least kernel, whose launch loads Triton's driver."""
    tl.store(x, tl.load(x))
