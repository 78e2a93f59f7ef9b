"""Lookups that skip the tree, in a map that no longer changes. directory.cu says how."""

import cupy
from kernels.sorted_map.table import FANOUT, Table, tiles, words

from kernelrank import cuda

BLOCK = 256


class Directory:
    def __init__(self, table: Table) -> None:
        """It has a prefix for each node of keys, or up to twice as many."""
        bits = (max(table.exact_size() // FANOUT, BLOCK) - 1).bit_length()
        self._table, self._nodes, self._shift = table, words(2**bits), 32 - bits
        build = cuda.load("directory.cu").kernel("build_directory")
        searched = table.keys, table.index, table.size, table.capacity
        build(*searched, self._shift, self._nodes, threads=2**bits, block=BLOCK)

    def get(self, keys: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
        table, values, found = self._table, words(keys.size), cupy.empty(keys.size, bool)
        whole = table.keys, table.values, table.index, table.size, table.capacity, self._nodes, self._shift
        search = cuda.load("directory.cu").kernel("get_by_prefix")
        search(*whole, keys, keys.size, values, found, grid=tiles(keys.size, BLOCK), block=BLOCK)
        return values, found
