"""Lookups that skip the tree, in a map that no longer changes. directory.cu says how."""

import cupy
from kernels.sorted_map.table import FANOUT, Table, tiles, words

from kernelrank import cuda

BLOCK, WIDE_BLOCK, TILE = 256, 1024, 8192
FEWEST_BITS = 16


class Directory:
    def __init__(self, table: Table) -> None:
        """It has a prefix for each node of keys, or up to twice as many."""
        bits = max((table.exact_size() // FANOUT - 1).bit_length(), FEWEST_BITS)
        starts, shift = words(2**bits + 1), 32 - bits
        build = cuda.load("directory.cu").kernel("build_directory")
        build(table.keys, table.index, table.size, table.capacity, shift, starts, threads=2**bits, block=BLOCK)
        self._map = starts, table.values, table.keys.astype(cupy.uint16), shift

    def get(self, keys: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
        values, found = words(keys.size), cupy.empty(keys.size, bool)
        search = cuda.load("directory.cu").kernel("get_by_prefix")
        search(self._map, keys, keys.size, values, found, grid=tiles(keys.size, BLOCK), block=BLOCK)
        return values, found

    def get_in_piles(self, keys: cupy.ndarray, bits: int) -> tuple[cupy.ndarray, cupy.ndarray]:
        """The same answers. tile_piles.cu says why they come sooner."""
        module, grid, piles = cuda.load("tile_piles.cu", PILE_BITS=bits), tiles(keys.size, TILE), 2**bits
        dealt = words(grid * TILE), cupy.empty(grid * TILE, bool)
        places, starts = cupy.empty(keys.size, cupy.uint16), words(grid * (piles + 1))
        values, found = words(keys.size), cupy.empty(keys.size, bool)
        module.kernel("deal_tiles")(keys, keys.size, dealt[0], places, starts, grid=grid, block=WIDE_BLOCK)
        module.kernel("search_piles")(self._map, starts, *dealt, grid=(grid, piles), block=TILE // piles + 32)
        module.kernel("gather_tiles")(places, keys.size, *dealt, values, found, grid=grid, block=WIDE_BLOCK)
        return values, found
