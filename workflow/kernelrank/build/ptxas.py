"""Registers, shared memory and spills, from the report that `ptxas -v` prints."""

import ctypes
import re

from kernelrank.records import Resources


def demangle(symbol: str) -> str:
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_char_p
    readable = function(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    return readable.decode() if readable else symbol


def read_resources(log: str) -> dict[str, Resources]:
    """By mangled name."""
    found = {}
    for section in log.split("Compiling entry function '")[1:]:
        symbol = section.partition("'")[0]
        if registers := _number(r"Used (\d+) registers", section):
            found[symbol] = Resources(
                kernel=demangle(symbol),
                registers=registers,
                shared_bytes=_number(r"(\d+) bytes smem", section),
                spill_bytes=_number(r"(\d+) bytes spill stores", section),
                stack_bytes=_number(r"(\d+) bytes stack frame", section),
            )
    return found


def _number(pattern: str, text: str) -> int:
    match = re.search(pattern, text)
    return int(match[1]) if match else 0
