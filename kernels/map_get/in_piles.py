"""indexed, after one pass that deals the queries onto piles by their leading bits.
Queries that want the same node then run together, so it comes from memory once.
"""

from types import SimpleNamespace

import cupy
from kernels.sorted_map.on_gpu import setup as setup
from kernels.sorted_map.piles import Piles


def run(state: SimpleNamespace, keys: cupy.ndarray, PILE_BITS: int) -> tuple[cupy.ndarray, cupy.ndarray]:
    piles = Piles(keys, PILE_BITS)
    return piles.gather(*state.map.get(piles.keys))
