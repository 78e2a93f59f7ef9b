"""The lookups move into the merge, which reads every key anyway, so the map's keys come from memory once."""

from types import SimpleNamespace

import cupy
from kernels.sorted_map import merges
from kernels.sorted_map.on_gpu import collect as collect
from kernels.sorted_map.on_gpu import reset as reset
from kernels.sorted_map.on_gpu import setup as setup


def run(state: SimpleNamespace, keys: cupy.ndarray, values: cupy.ndarray) -> None:
    state.map.put(keys, values, merges.one_pass)
