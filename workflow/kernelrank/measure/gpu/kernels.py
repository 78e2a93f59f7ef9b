"""Loading compiled kernels and launching them, with their arguments checked."""

import functools
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelrank.compilers.nvrtc import Unit, compile_kernels
from kernelrank.formats.builds import CompiledKernel, Parameter, Resources
from kernelrank.formats.measurements import Value
from kernelrank.measure.gpu.geometry import grid_covering
from kernelrank.support import dtypes, serial
from kernelrank.support.errors import VariantError

Dimensions = int | Sequence[int]

# Names a folder in which the processes of one project share compiled kernels.
CACHE_VARIABLE = "KERNELRANK_CACHE"
DEFAULT_SHARED_LIMIT_BYTES = 48 * 1024
MAX_DYNAMIC_SHARED_ATTRIBUTE = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

# Every kernel launched since kernelrank last emptied this, for the report's register counts.
launched: dict[Resources, None] = {}


class Kernel:
    """A compiled kernel. Arguments are CuPy arrays, CUDA tensors, None and numbers, by position or by name."""

    def __init__(self, compiled: CompiledKernel) -> None:
        self.compiled = compiled
        self._function = _loaded_cubin(compiled.cubin).get_function(compiled.symbol)
        self._converters = [converter(parameter) for parameter in compiled.parameters]
        self._shared_limit = DEFAULT_SHARED_LIMIT_BYTES - compiled.resources.shared_bytes

    def __call__(self, *arguments: Any, **options: Any) -> None:
        """Launch now. Takes what `bind` takes."""
        self.bind(*arguments, **options)()

    def bind(
        self,
        *arguments: Any,
        block: Dimensions,
        threads: Dimensions | None = None,
        grid: Dimensions | None = None,
        shared_bytes: int = 0,
        stream: int | None = None,
        **named: Any,
    ) -> Callable[[], None]:
        """Check and convert everything once, and return a function that only launches.

        `stream` is a raw handle, such as `torch.cuda.current_stream().cuda_stream`; the default is CuPy's current one.
        """
        import cupy

        parameters = self.compiled.parameters
        values = [*arguments, *(named.pop(p.name) for p in parameters[len(arguments) :] if p.name and p.name in named)]
        if named or len(values) != len(parameters):
            declared = ", ".join(f"{parameter.type} {parameter.name or ''}" for parameter in parameters)
            raise VariantError("build_failed", f"the arguments do not fit the kernel, which takes ({declared})")
        if (threads is None) == (grid is None):
            raise VariantError("build_failed", "a launch needs either threads= or grid=")
        converted = tuple(convert(value) for convert, value in zip(self._converters, values, strict=True))
        block_shape = _dimensions(block)
        grid_shape = _dimensions(grid) if grid is not None else grid_covering(_dimensions(threads), block_shape)
        if shared_bytes > self._shared_limit:
            self._allow_shared(shared_bytes)
        launched[self.compiled.resources] = None
        on = None if stream is None else _stream(cupy, stream)
        launch = functools.partial(self._function, tuple(grid_shape), tuple(block_shape), converted, shared_bytes, on)
        launch.arrays = values  # type: ignore[attr-defined]  # the launch holds only their addresses
        return launch

    def _allow_shared(self, shared_bytes: int) -> None:
        from cupy.cuda import driver

        try:
            driver.funcSetAttribute(self._function.ptr, MAX_DYNAMIC_SHARED_ATTRIBUTE, shared_bytes)
        except driver.CUDADriverError:
            raise VariantError(
                "crashed", f"this GPU cannot give a block {shared_bytes:,} bytes of shared memory"
            ) from None
        self._shared_limit = shared_bytes


class Module:
    """A .cu file with one set of params. It is compiled when a kernel is first asked for."""

    def __init__(self, source: str, params: dict[str, Value], flags: list[str]) -> None:
        self._source, self._params, self._flags = source, params, flags
        self._compiled: dict[str, CompiledKernel] = {}
        self._kernels: dict[str | None, Kernel] = {}

    def kernel(self, name: str | None = None) -> Kernel:
        """A kernel by its C++ name, such as "gemm<64, 64>"; with no name, the file's only one."""
        if name not in self._kernels:
            import cupy

            unit = Unit(self._source, self._params, self._flags, f"sm_{cupy.cuda.Device().compute_capability}")
            wanted = name or unit.only_kernel()
            if wanted not in self._compiled:
                plain = [kernel for kernel in unit.declarations.kernels if kernel not in unit.declarations.templates]
                try:
                    self._compiled |= _compile_cached(unit, plain if wanted in plain else [wanted])
                except VariantError:  # another kernel may be in a namespace or behind an #if
                    self._compiled |= _compile_cached(unit, [wanted])
            self._kernels[name] = Kernel(self._compiled[wanted])
        return self._kernels[name]


_modules: dict[tuple[Any, ...], Module] = {}


def load(source: str | Path, flags: Sequence[str] = (), **params: Value) -> Module:
    """A .cu file, relative to the calling file or to the working directory. Params become -D defines."""
    caller = sys._getframe(1).f_globals.get("__file__", "")
    key = (caller, source, *flags, *params.items())
    if key not in _modules:
        beside = os.path.join(os.path.dirname(caller), source)
        path = beside if os.path.isfile(beside) else str(source)
        if not os.path.isfile(path):
            raise VariantError("build_failed", f"no such file: {source}")
        _modules[key] = Module(path, params, list(flags))
    return _modules[key]


def converter(parameter: Parameter) -> Callable[[Any], Any]:
    """A function that turns an argument into the bytes that `parameter` declares, or refuses it."""
    element = dtypes.pointee(parameter.type)
    accepted = None if element is None else dtypes.accepted_by(element)

    def refuse(reason: str) -> VariantError:
        return VariantError("build_failed", f"the kernel declares `{parameter.type} {parameter.name or ''}`, {reason}")

    def pointer(value: Any) -> Any:
        if value is None:
            return np.uint64(0)
        address, dtype, contiguous = _describe_array(value)
        if address is None:
            raise refuse(f"but is given a {type(value).__name__}, which is no array on the GPU")
        if accepted and dtype not in accepted:
            raise refuse(f"but the array is {dtype}. Declare a pointer to that type, or void*.")
        if not contiguous:
            raise refuse("but the array is not contiguous")
        return np.uint64(address)

    def scalar(value: Any) -> Any:
        if parameter.type not in dtypes.SCALARS:
            raise refuse("and only pointers and numbers can be passed")
        if not np.isscalar(value) or isinstance(value, str):
            raise refuse(f"but is given a {type(value).__name__}, which is no number")
        dtype = dtypes.resolve(dtypes.SCALARS[parameter.type])
        number: Any = value
        if dtype.kind in "iu":
            if number != int(number) or not np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max:
                raise refuse(f"which cannot hold {number}")
            return dtype.type(int(number))
        return np.array(number, dtype).view(dtypes.storage(dtype))[()]

    return scalar if element is None else pointer


def _describe_array(value: Any) -> tuple[int | None, str, bool]:
    if getattr(value, "is_cuda", False):
        return value.data_ptr(), str(value.dtype).removeprefix("torch."), value.is_contiguous()
    if hasattr(getattr(value, "data", None), "ptr"):
        return value.data.ptr, _dtype_name(value.dtype), value.flags.c_contiguous
    return None, "", False


@functools.cache
def _dtype_name(dtype: dtypes.DType) -> str:
    """NumPy works the name out anew each time, which would cost more than the launch."""
    return dtype.name


def _dimensions(value: Any) -> list[int]:
    return [int(part) for part in value] if isinstance(value, tuple | list) else [int(value)]


@functools.cache
def _stream(cupy: Any, handle: int) -> Any:
    if not handle:
        return cupy.cuda.Stream.null
    foreign = type("ForeignStream", (), {"__cuda_stream__": lambda self: (0, handle)})
    return cupy.cuda.Stream.from_external(foreign())


@functools.cache
def _loaded_cubin(path: str) -> Any:
    import cupy

    cupy.cuda.runtime.free(0)  # the driver needs a context, and this makes the runtime create one
    module = cupy.cuda.Module()
    module.load(Path(path).read_bytes())
    return module


@functools.cache
def _private_cache() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="kernelrank-")


def _compile_cached(unit: Unit, names: list[str]) -> dict[str, CompiledKernel]:
    stem = Path(os.environ.get(CACHE_VARIABLE) or _private_cache().name, unit.digest(names))
    index = stem.with_suffix(".json")
    if index.exists():
        kernels = serial.load(index, dict[str, CompiledKernel])
        if all(os.path.exists(kernel.cubin) for kernel in kernels.values()):
            return kernels
    kernels = compile_kernels(unit, names, stem.with_suffix(".cubin"))
    serial.save(index, kernels)
    return kernels
