"""The lookups that find the fresh keys also give their slots, so the merge compares nothing:
it shifts the old entries past a bitmap of those slots, and writes the index in the same pass.
"""

from types import SimpleNamespace

import cupy
from kernels.sorted_map import merges
from kernels.sorted_map.on_gpu import collect as collect
from kernels.sorted_map.on_gpu import reset as reset
from kernels.sorted_map.on_gpu import setup as setup


def run(state: SimpleNamespace, keys: cupy.ndarray, values: cupy.ndarray) -> None:
    state.map.put(keys, values, merges.shift)
