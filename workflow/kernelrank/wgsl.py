"""Dispatching WGSL from a Python variant with `arrays: wgpu`, with the guards that a .wgsl variant gets.

    partial = wgsl.zeros(64, "float32")
    wgsl.dispatch("sum.wgsl", "by_workgroup", grid=64, x=x, partial=partial, n=n)

Each other keyword is for the binding, the member of a uniform or the override of its name.
"""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from kernelrank.device.webgpu import queue, shaders
from kernelrank.device.webgpu.arrays import Array, zeros
from kernelrank.support.errors import VariantError, unknown

__all__ = ["Array", "bind", "device", "dispatch", "zeros"]

Dimensions = int | Sequence[int] | None


def device() -> Any:
    """wgpu's own device, on which the arrays lie."""
    return queue().device


def bind(
    source: str, /, kernel: str | None = None, *, threads: Dimensions = None, grid: Dimensions = None, **values: Any
) -> Callable[[], None]:
    """A function that only dispatches. `source` is relative to the calling file or to the working directory."""
    frame = sys._getframe(1)
    caller = (frame.f_back if frame.f_globals is globals() and frame.f_back else frame).f_globals.get("__file__", "")
    chosen = shaders.load(_path(caller, source)).kernel(kernel, values)
    for name in values.keys() - chosen.names:
        raise VariantError("build_failed", f"{source}: {unknown('name', name, sorted(chosen.names))}")
    if (threads is None) == (grid is None):
        raise VariantError("build_failed", f"{source}: give either `threads` or `grid`")
    return chosen.bind(values, chosen.grid(_listed(threads), _listed(grid)))


def dispatch(
    source: str, /, kernel: str | None = None, *, threads: Dimensions = None, grid: Dimensions = None, **values: Any
) -> None:
    bind(source, kernel, threads=threads, grid=grid, **values)()


@functools.cache
def _path(caller: str, source: str) -> str:
    for path in (os.path.join(os.path.dirname(caller), source), source):
        if os.path.isfile(path):
            return os.path.relpath(path)
    raise VariantError("build_failed", f"no such file: {source}")


def _listed(sides: Dimensions) -> list[int] | None:
    return None if sides is None else [int(side) for side in (sides if isinstance(sides, Sequence) else [sides])]
