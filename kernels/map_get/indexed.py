"""A static search tree with 64-byte nodes, each read by four lanes at once.
Its upper levels stay in the caches, so a lookup goes to memory once for the key and once for the value.
"""

from types import SimpleNamespace

import cupy
from kernels.sorted_map.on_gpu import setup as setup


def run(state: SimpleNamespace, keys: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    return state.map.get(keys)
