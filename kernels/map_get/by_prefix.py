"""in_piles, with a table of the keys' leading bits in place of the tree: one read where the tree takes six.
With a PILE_BITS of 0 there are no piles, which a small batch does not repay.
"""

import cupy
from kernels.sorted_map import on_gpu
from kernels.sorted_map.directory import Directory
from kernels.sorted_map.piles import Piles


def setup(map_keys: cupy.ndarray, map_values: cupy.ndarray, entries: int, batch: int) -> Directory:
    return Directory(on_gpu.setup(map_keys, map_values, entries, batch).map.table)


def run(state: Directory, keys: cupy.ndarray, PILE_BITS: int) -> tuple[cupy.ndarray, cupy.ndarray]:
    if not PILE_BITS:
        return state.get(keys)
    piles = Piles(keys, PILE_BITS)
    return piles.gather(*state.get(piles.keys))
