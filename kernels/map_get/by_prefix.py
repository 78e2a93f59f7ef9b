"""A table of the keys' leading bits in place of the tree: one read where the tree takes up to six."""

import cupy
from kernels.sorted_map import on_gpu
from kernels.sorted_map.directory import Directory


def setup(map_keys: cupy.ndarray, map_values: cupy.ndarray, entries: int, batch: int) -> Directory:
    return Directory(on_gpu.setup(map_keys, map_values, entries, batch).map.table)


def run(state: Directory, keys: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    return state.get(keys)
