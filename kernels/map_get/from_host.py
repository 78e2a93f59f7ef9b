"""indexed, for a caller on the host: the keys are copied in and the answers out. PINNED says from what memory."""

from types import SimpleNamespace

import cupy
import numpy as np
from kernels.sorted_map import on_gpu
from kernels.transfers import on_host, upload


def setup(map_keys: cupy.ndarray, map_values: cupy.ndarray, keys: cupy.ndarray, PINNED: bool) -> SimpleNamespace:
    state = on_gpu.setup(map_keys, map_values, map_keys.size, keys.size)
    state.keys, state.values, state.found = (on_host(array, PINNED) for array in (keys, keys, keys.astype(bool)))
    return state


def reset(state: SimpleNamespace) -> None:
    state.values[:], state.found[:] = 1, False


def run(state: SimpleNamespace) -> tuple[np.ndarray, np.ndarray]:
    values, found = state.map.get(upload(state.keys))
    return values.get(out=state.values, blocking=False), found.get(out=state.found, blocking=False)
