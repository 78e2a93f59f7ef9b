"""compaction, after one pass that deals the keys onto piles by their leading bits.
Lookups that want the same node then run together, so it comes from memory once.
"""

from types import SimpleNamespace

import cupy
from kernels.sorted_map.on_gpu import collect as collect
from kernels.sorted_map.on_gpu import reset as reset
from kernels.sorted_map.on_gpu import setup as setup
from kernels.sorted_map.piles import Piles


def run(state: SimpleNamespace, keys: cupy.ndarray, PILE_BITS: int) -> None:
    state.map.delete(Piles(keys, PILE_BITS).keys)
