"""Parallel compaction: indexed lookups set a bit for each doomed entry, a scan of the bits gives every survivor
its new place, and one pass moves them and writes the index.
"""

from types import SimpleNamespace

import cupy
from kernels.sorted_map.on_gpu import collect as collect
from kernels.sorted_map.on_gpu import reset as reset
from kernels.sorted_map.on_gpu import setup as setup


def run(state: SimpleNamespace, keys: cupy.ndarray) -> None:
    state.map.delete(keys)
