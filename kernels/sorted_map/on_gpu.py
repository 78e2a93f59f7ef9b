"""The untimed hooks of the variants that use SortedMap."""

from types import SimpleNamespace

import cupy
import cupyx
import numpy as np

from kernels.sorted_map.gpu_map import SortedMap


def setup(map_keys: cupy.ndarray, map_values: cupy.ndarray, entries: int, batch: int) -> SimpleNamespace:
    numbers = SortedMap(capacity=entries + batch)
    numbers.load_sorted(map_keys, map_values)
    return SimpleNamespace(map=numbers)


def reset(state: SimpleNamespace, map_keys: cupy.ndarray, map_values: cupy.ndarray) -> None:
    state.map.load_sorted(map_keys, map_values)


def collect(state: SimpleNamespace) -> tuple[cupy.ndarray, cupy.ndarray]:
    return state.map.contents()


def on_host(array: cupy.ndarray, pinned: bool) -> np.ndarray:
    host: np.ndarray = (cupyx.empty_pinned if pinned else np.empty)(array.shape, array.dtype)
    array.get(out=host)
    return host


def upload(host: np.ndarray) -> cupy.ndarray:
    """One cudaMemcpyAsync. cupy.asarray would go through a pinned buffer of its own."""
    array = cupy.empty(host.shape, host.dtype)
    array.data.copy_from_host_async(host.ctypes.data, host.nbytes)
    return array
