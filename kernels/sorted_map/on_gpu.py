"""The untimed hooks of the variants that use SortedMap."""

from types import SimpleNamespace

import cupy
from kernels.sorted_map.gpu_map import SortedMap


def setup(map_keys: cupy.ndarray, map_values: cupy.ndarray, entries: int, batch: int) -> SimpleNamespace:
    numbers = SortedMap(capacity=entries + batch)
    numbers.load_sorted(map_keys, map_values)
    return SimpleNamespace(map=numbers)


def reset(state: SimpleNamespace, map_keys: cupy.ndarray, map_values: cupy.ndarray) -> None:
    state.map.load_sorted(map_keys, map_values)


def collect(state: SimpleNamespace) -> tuple[cupy.ndarray, cupy.ndarray]:
    return state.map.contents()
