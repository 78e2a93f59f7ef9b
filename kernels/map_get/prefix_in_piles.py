"""by_prefix with piles, which here stay within their tile of the batch. That saves a pass, and coalesces the others."""

import cupy
from kernels.map_get.by_prefix import setup as setup
from kernels.sorted_map.directory import Directory


def run(state: Directory, keys: cupy.ndarray, PILE_BITS: int) -> tuple[cupy.ndarray, cupy.ndarray]:
    return state.get_in_piles(keys, PILE_BITS)
