"""A compiled variant outside the engine: the hooks of a Python variant, for the code that was built."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelrank import kinds
from kernelrank.compilers.arguments import DeviceArray
from kernelrank.dispatch import arrays
from kernelrank.dispatch.table import Form
from kernelrank.formats.builds import Constant, PointBuild
from kernelrank.kinds.native import NativeVariant
from kernelrank.kinds.native.binding import Names
from kernelrank.support import nesting, serial

# An allocator hands out the same few addresses again and again, so a call is rarely bound anew.
MAX_BOUND = 64


def hooks(details: dict[str, Any], form: Form, folder: str) -> Any:
    variant = kinds.restore_variant(details["variant"])
    assert isinstance(variant, NativeVariant)
    label = next(label for label, point in variant.labelled_points.items() if point == form.choice.params)
    built = serial.restore(details["builds"][label], PointBuild)
    built = built.moved(lambda path: os.path.join(folder, path))
    return _Hooks(variant, built, form).named()


@dataclasses.dataclass(frozen=True)
class Bound:
    """A point's code, with all its arguments."""

    run: Callable[[], None]
    constants: list[tuple[Constant, int]]  # with their addresses
    once: list[Callable[[], None]] = dataclasses.field(default_factory=list)  # to do before its first run


@dataclasses.dataclass(frozen=True)
class Loaded:
    """A point's code, on the GPU."""

    names: set[str]  # that it asks for
    bind: Callable[[Names, int], Bound]  # on a stream
    takes_stream: bool = True


class _Hooks:
    def __init__(self, variant: NativeVariant, built: PointBuild, form: Form) -> None:
        self._variant, self._form, self._values = variant, form, form.size | form.choice.params
        self._loaded = variant.loaded(built, form.choice.is_movable)
        self._bound = functools.lru_cache(MAX_BOUND)(self._bind)

    def named(self) -> Any:
        names = {
            *self._loaded.names,
            *self._variant.names_used(),
            *self._form.results,
            *nesting.roots(self._form.arrays),
        }
        parameters = [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in sorted(names) if n.isidentifier()]

        def run(**named: Any) -> None:
            self._run(named)

        def setup() -> None:
            self._bound.cache_clear()

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return SimpleNamespace(run=run, setup=setup)

    def _bind(self, values: tuple[tuple[str, Any], ...], stream: int) -> Bound:
        return self._loaded.bind(Names(dict(values)), stream)

    def _run(self, named: dict[str, Any]) -> None:
        import cupy

        named = nesting.flattened(named, arrays.is_array)
        first = next(value for value in named.values() if arrays.is_array(value))
        for name, scratch in self._variant.scratch.items():
            named[name] = arrays.made(first, scratch.shape_at(self._values), scratch.dtype, scratch.start == "zero")
        in_torch = arrays.library_of(first) == "torch"
        stream = (
            arrays.module("torch").cuda.current_stream().cuda_stream if in_torch else cupy.cuda.get_current_stream().ptr
        )
        names = Names({name: _as_argument(value) for name, value in named.items()} | self._values)
        if self._loaded.takes_stream or not stream:
            self._launch(names, stream)
            return
        current, default = cupy.cuda.ExternalStream(stream), cupy.cuda.Stream.null
        if current.is_capturing():
            raise RuntimeError(f"{self._variant.name} was not shown to work in a CUDA graph. Its notes say why.")
        default.wait_event(current.record())
        self._launch(names, 0)
        current.wait_event(default.record())

    def _launch(self, names: Names, stream: int) -> None:
        from cupy.cuda import runtime

        bound = self._bound(tuple(names.values.items()), stream)
        for constant, address in bound.constants:
            source = names.constant(constant, self._variant.constants)
            source = source if isinstance(source, DeviceArray) else _as_argument(_on_gpu(source.tobytes()))
            runtime.memcpyAsync(address, source.address, source.nbytes, runtime.memcpyDeviceToDevice, stream)
        while bound.once:
            bound.once.pop()()
        bound.run()


def _as_argument(value: Any) -> Any:
    return DeviceArray(arrays.address(value), arrays.dtype_of(value), value.nbytes) if arrays.is_array(value) else value


@functools.lru_cache(MAX_BOUND)
def _on_gpu(content: bytes) -> Any:
    import cupy

    return cupy.asarray(np.frombuffer(content, np.uint8), blocking=True)
