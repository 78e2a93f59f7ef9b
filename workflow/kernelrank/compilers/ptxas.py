"""Registers, shared memory and spills, from the report that `ptxas -v` prints."""

import re

from kernelrank.formats.builds import Resources
from kernelrank.support.cpp_names import demangle


def read_resources(log: str) -> dict[str, Resources]:
    """Each kernel's registers, shared memory and spills in a log of ptxas, by its mangled name."""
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
