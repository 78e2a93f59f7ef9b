"""Merge Path: searches along diagonals split the merge evenly over all threads. The index is then built again."""

from types import SimpleNamespace

import cupy
from kernels.sorted_map import merges
from kernels.sorted_map.on_gpu import collect as collect
from kernels.sorted_map.on_gpu import reset as reset
from kernels.sorted_map.on_gpu import setup as setup


def run(state: SimpleNamespace, keys: cupy.ndarray, values: cupy.ndarray) -> None:
    state.map.put(keys, values, merges.merge_path)
