"""A thread for each key, and a binary search. Its last steps each miss the cache."""

from types import SimpleNamespace

import cupy
from kernels.sorted_map.on_gpu import setup as setup


def run(state: SimpleNamespace, keys: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    return state.map.get(keys, indexed=False)
