"""one_pass, for a caller on the host: the batch is copied in first. PINNED says from what memory."""

from types import SimpleNamespace

import cupy
from kernels.sorted_map import on_gpu
from kernels.sorted_map.on_gpu import collect as collect
from kernels.sorted_map.on_gpu import reset as reset
from kernels.transfers import on_host, upload


def setup(
    map_keys: cupy.ndarray, map_values: cupy.ndarray, keys: cupy.ndarray, values: cupy.ndarray, PINNED: bool
) -> SimpleNamespace:
    state = on_gpu.setup(map_keys, map_values, map_keys.size, keys.size)
    state.keys, state.values = on_host(keys, PINNED), on_host(values, PINNED)
    return state


def run(state: SimpleNamespace) -> None:
    state.map.put(upload(state.keys), upload(state.values))
