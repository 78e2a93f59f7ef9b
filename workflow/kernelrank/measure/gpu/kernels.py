"""Loading compiled kernels and launching them, with their arguments checked."""

import ctypes
import functools
import math
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelrank.compilers.arguments import Addresses, converter, size_bytes
from kernelrank.compilers.cubins import compile_kernels
from kernelrank.compilers.portability import for_this_gpu
from kernelrank.compilers.targets import Wanted
from kernelrank.compilers.unit import Unit
from kernelrank.formats.builds import CompiledKernel, Parameter, Resources
from kernelrank.formats.measurements import Value
from kernelrank.measure.gpu.geometry import LaunchConfig, grid_covering
from kernelrank.support.errors import MOST_MULTIPROCESSORS, MOST_SHARED_BYTES, VariantError

Dimensions = int | Sequence[int]

# Names a folder in which the processes of one project share compiled kernels.
CACHE_VARIABLE = "KERNELRANK_CACHE"
DEFAULT_SHARED_LIMIT_BYTES = 48 * 1024
MAX_DYNAMIC_SHARED_ATTRIBUTE = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
LARGE_CLUSTERS_ATTRIBUTE = 14  # CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
MAX_PORTABLE_CLUSTER = 8
COOPERATIVE_LAUNCH_TOO_LARGE = 720
# CUDA_ERROR_INVALID_IMAGE and CUDA_ERROR_NO_BINARY_FOR_GPU.
NOT_FOR_THIS_GPU = (200, 209)

# Every kernel launched since kernelrank last emptied this, for the report's register counts.
launched: dict[Resources, None] = {}


class Kernel:
    """A compiled kernel. Arguments go by position or by name.

    They are CuPy arrays, CUDA tensors, None and numbers; for a struct, a dict or a tuple of its members.
    """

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
        `cluster=` and `cooperative=` are launch attributes, unless the kernel wants an argument of that name.
        """
        import cupy

        parameters = self.compiled.parameters
        values = list(arguments)
        for parameter in parameters[len(arguments) :]:
            if parameter.name in named:
                values.append(named.pop(parameter.name or ""))
            elif parameter.default:
                values.append(parameter)
        cluster, cooperative = named.pop("cluster", None), bool(named.pop("cooperative", False))
        if named or len(values) != len(parameters):
            declared = ", ".join(f"{parameter.type} {parameter.name or ''}" for parameter in parameters)
            raise VariantError("build_failed", f"the arguments do not fit the kernel, which takes ({declared})")
        if (threads is None) == (grid is None):
            raise VariantError("build_failed", "a launch needs either threads= or grid=")
        converted = tuple(
            _default(self.compiled.cubin, value.default, size_bytes(value))
            if isinstance(value, Parameter)
            else convert(value)
            for convert, value in zip(self._converters, values, strict=True)
        )
        block_shape = _dimensions(block)
        grid_shape = _dimensions(grid) if grid is not None else grid_covering(_dimensions(threads), block_shape)
        if shared_bytes > self._shared_limit:
            self._allow_shared(shared_bytes)
        launched[self.compiled.resources] = None
        if cluster or cooperative or np.void in map(type, converted):
            handle = cupy.cuda.get_current_stream().ptr if stream is None else stream
            blocks = _dimensions(cluster) if cluster else None
            config = LaunchConfig.of(grid_shape, block_shape, shared_bytes, handle, blocks, cooperative)
            if blocks and math.prod(blocks) > MAX_PORTABLE_CLUSTER:
                cupy.cuda.driver.funcSetAttribute(self._function.ptr, LARGE_CLUSTERS_ATTRIBUTE, 1)
            launch = functools.partial(self._launch_with, config, Addresses(list(converted)))
        else:
            on = None if stream is None else _stream(cupy, stream)
            shape = tuple(grid_shape), tuple(block_shape)
            launch = functools.partial(self._function, *shape, converted, shared_bytes, on)
        launch.arrays = values  # type: ignore[attr-defined]  # the launch holds only their addresses
        return launch

    def address_of(self, variable: str) -> int:
        """The GPU address of a variable in this kernel's cubin."""
        return int(_loaded_cubin(self.compiled.cubin).get_global_var(variable))

    def _launch_with(self, config: LaunchConfig, addresses: Addresses) -> None:
        """Launch through the driver, for what CuPy's launch cannot pass: attributes and structs."""
        function = ctypes.c_void_p(self._function.ptr)
        if status := driver_library().cuLaunchKernelEx(ctypes.byref(config), function, addresses.array, None):
            from cupy.cuda import device, driver

            if status != COOPERATIVE_LAUNCH_TOO_LARGE:
                raise driver.CUDADriverError(status)
            threads = math.prod(config.block)
            each = driver.occupancyMaxActiveBlocksPerMultiprocessor(function.value, threads, config.shared_bytes)
            most = each * device.Device().attributes["MultiProcessorCount"]
            raise VariantError(
                "unavailable" if math.prod(config.grid) <= each * MOST_MULTIPROCESSORS else "crashed",
                f"a cooperative launch needs all its {math.prod(config.grid):,} blocks on the GPU at once, "
                f"and this one holds {most:,}. Make `grid:` smaller.",
            )

    def _allow_shared(self, shared_bytes: int) -> None:
        from cupy.cuda import driver

        try:
            driver.funcSetAttribute(self._function.ptr, MAX_DYNAMIC_SHARED_ATTRIBUTE, shared_bytes)
        except driver.CUDADriverError:
            raise VariantError(
                "unavailable" if shared_bytes <= MOST_SHARED_BYTES else "crashed",
                f"this GPU cannot give a block {shared_bytes:,} bytes of shared memory",
            ) from None
        self._shared_limit = shared_bytes


class Module:
    """A .cu file with one set of params. It is compiled when a kernel is first asked for."""

    def __init__(self, source: str, params: dict[str, Value], flags: list[str]) -> None:
        self._source, self._params, self._flags = source, params, flags
        self._plain: dict[str, CompiledKernel] | None = None
        self._kernels: dict[str | None, Kernel] = {}

    def kernel(self, name: str | None = None) -> Kernel:
        """A kernel by its C++ name, such as "gemm<64, 64>"; with no name, the file's only one."""
        if name not in self._kernels:
            import cupy

            unit = Unit(self._source, self._params, self._flags, f"sm_{cupy.cuda.Device().compute_capability}")
            if self._plain is None and "<" not in (name or ""):
                self._plain = _compile_together(unit)
            compiled = (self._plain or {}).get(name or "") or _compile(unit, [name])[0]
            self._kernels[name] = Kernel(compiled)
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


@functools.cache
def driver_library() -> ctypes.CDLL:
    """Loaded so that a launcher's library finds the driver's functions."""
    return ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)


@functools.cache
def _default(cubin: str, writer: str, count: int) -> Any:
    """A default argument, from the kernel that writes it."""
    import cupy

    out = cupy.empty(count, np.uint8)
    _loaded_cubin(cubin).get_function(writer)((1,), (1,), (out,))
    return np.void(out.get().tobytes())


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
    try:
        module.load(Path(path).read_bytes())
    except cupy.cuda.driver.CUDADriverError as error:
        if error.status not in NOT_FOR_THIS_GPU:
            raise
        causes = "`flags:` names another architecture, or the compiler is for a newer CUDA than the driver"
        raise VariantError("unavailable", f"this GPU cannot load the kernel ({error}). Either {causes}.") from None
    return module


@functools.cache
def _private_cache() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="kernelrank-")


def _compile(unit: Unit, names: Sequence[str | None]) -> list[CompiledKernel]:
    folder = Path(os.environ.get(CACHE_VARIABLE) or _private_cache().name)
    return for_this_gpu(unit, lambda each: compile_kernels(each, [Wanted(name) for name in names], folder)).kernels


def _compile_together(unit: Unit) -> dict[str, CompiledKernel]:
    """All kernels that are no templates, in one cubin. The only kernel of a file also has the name ""."""
    kernels = unit.declarations.kernels
    names = [name for name, kernel in kernels.items() if kernel.template is None]
    try:
        compiled = dict(zip(names, _compile(unit, names), strict=True)) if names else {}
    except VariantError:  # one may be overloaded, or behind an #if
        return {}
    return compiled | ({"": compiled[names[0]]} if names and len(kernels) == 1 else {})
