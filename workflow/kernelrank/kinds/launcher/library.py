"""A launcher's shared library, loaded and called through the interface in compilers/headers/launcher.h."""

import ctypes
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any

from kernelrank.compilers.arguments import Addresses, DeviceArray, converter
from kernelrank.formats.builds import HostFunction, Parameter
from kernelrank.kinds.native.binding import HANDLES, STREAM
from kernelrank.support.errors import VariantError

STREAM_SETTERS = {
    "cublasContext*": "cublasSetStream_v2",
    "cudnnContext*": "cudnnSetStream",
    "cusolverDnContext*": "cusolverDnSetStream",
    "cusparseContext*": "cusparseSetStream",
}


class Library:
    """Each is loaded from a copy of the file, and so has static variables and handles of its own."""

    def __init__(self, path: str) -> None:
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)  # so that the library finds the driver's functions
        with tempfile.NamedTemporaryFile(suffix=".so", dir=os.path.dirname(os.path.abspath(path))) as copy:
            shutil.copyfile(path, copy.name)
            try:
                self._loaded = ctypes.CDLL(copy.name)
            except OSError as error:
                reason = str(error).removeprefix(f"{copy.name}: ")
                raise VariantError("unavailable", f"the launcher cannot be loaded on this machine: {reason}") from None
        self._handles: dict[str, ctypes.c_void_p] = {}
        if failure := self._call("kernelrank_start"):
            raise VariantError("unavailable", f"the CUDA runtime that nvcc linked cannot start here: {failure}")

    def _function(self, symbol: str, returns: Any = ctypes.c_char_p) -> Any:
        function = self._loaded[symbol]
        function.restype = returns
        return function

    def _call(self, symbol: str, *arguments: Any) -> str | None:
        failure = self._function(symbol)(*arguments)
        return failure.decode(errors="replace") if failure else None

    def bind(self, function: HostFunction, values: list[Any], name: str, stream: int) -> Callable[[], None]:
        given = zip(function.parameters, values, strict=True)
        pairs = [(p, DeviceArray(stream, "uint8", 0) if p.type == STREAM else v) for p, v in given]
        addresses = Addresses([self._own(v) if isinstance(v, Parameter) else converter(p, name)(v) for p, v in pairs])
        entry = self._function(function.symbol)

        types = {each.type for each in function.parameters} & STREAM_SETTERS.keys() if stream else set()
        setters = [(getattr(self._loaded, STREAM_SETTERS[each], None), self._handles[each]) for each in types]

        def move_handles(to: int) -> None:
            for setter, handle in setters:
                if setter and handle:
                    setter(handle, ctypes.c_void_p(to))

        def call() -> None:
            move_handles(stream)
            failure = entry(addresses.array)
            move_handles(0)
            if failure:
                raise VariantError("crashed", f"{name} ended with {failure.decode(errors='replace')}")

        return call

    def _own(self, parameter: Parameter) -> int:
        """The address of a handle, or of a default argument."""
        if parameter.type in HANDLES and parameter.type not in self._handles:
            handle = self._handles[parameter.type] = ctypes.c_void_p()
            # A library that the function never calls is not linked, and then its handle is not used either.
            create = getattr(self._loaded, HANDLES[parameter.type], None)
            if create and (status := create(ctypes.byref(handle))):
                raise VariantError("crashed", f"{HANDLES[parameter.type]} failed with status {status}")
        if parameter.type in self._handles:
            return ctypes.addressof(self._handles[parameter.type])
        return int(self._function(parameter.default or "", ctypes.c_void_p)())

    def address_of(self, variable: str) -> int:
        address = ctypes.c_void_p()
        if failure := self._call(variable, ctypes.byref(address)):
            raise VariantError("crashed", f"`constants:` {failure}")
        return address.value or 0

    def last_error(self) -> str | None:
        """The CUDA runtime's last error, which this call clears."""
        return self._call("kernelrank_last_error")
