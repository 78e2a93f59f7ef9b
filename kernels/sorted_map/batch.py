"""What a put does before its merge: sort the batch, and for some merges look its keys up."""

from collections.abc import Callable

import cupy
from kernels.sorted_map.table import Table, tiles, words

from kernelrank import cuda

SORT_TILE, DIGITS, BLOCK = 4096, 256, 1024
SHORT = 1024  # a batch up to this long is sorted in one launch


class Batch:
    """Scratch and prepared launches for batches of one length."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.sorted = words(count), words(count)
        self.fresh_keys, self.fresh_values, self.slots = words(count), words(count), words(count)
        self._positions, self._fresh_in_tile = words(count), words(tiles(count, BLOCK) + 1)
        self._counts = words(DIGITS * (tiles(count, SORT_TILE) + 1))
        between = self.fresh_keys, self.fresh_values  # free until the sort is done
        passes = [(between, self.sorted, 8), (self.sorted, between, 16), (between, self.sorted, 24)]
        self._later_passes = [launch for step in passes for launch in self._sort_pass(*step)]

    def _sort_pass(
        self, source: tuple[cupy.ndarray, ...], target: tuple[cupy.ndarray, ...], shift: int
    ) -> list[Callable[[], None]]:
        sort, grid = cuda.load("sort.cu"), tiles(self.count, SORT_TILE)
        return [
            sort.kernel("sort_count").bind(source[0], self.count, shift, self._counts, grid=grid, block=DIGITS),
            sort.kernel("sort_scan").bind(self._counts, grid, grid=DIGITS, block=BLOCK),
            sort.kernel("sort_scatter").bind(
                *source, self.count, shift, self._counts, *target, grid=grid, block=DIGITS
            ),
        ]

    def sort(self, keys: cupy.ndarray, values: cupy.ndarray) -> None:
        if self.count <= SHORT:
            count = cuda.load("sort.cu").kernel("sort_by_counting")
            count(keys, values, self.count, *self.sorted, threads=self.count, block=64)
            return
        for launch in self._sort_pass((keys, values), (self.fresh_keys, self.fresh_values), 0) + self._later_passes:
            launch()

    def find_fresh(self, old: Table, new: Table) -> None:
        """Overwrite the keys that are present, and collect the others. Afterwards `new.size` is right."""
        put, grid = cuda.load("put.cu"), tiles(self.count, BLOCK)
        batch = (*self.sorted, self.count, self._positions, self._fresh_in_tile)
        put.kernel("overwrite_present")(
            old.keys, old.values, old.index, old.size, old.capacity, *batch, grid=grid, block=BLOCK
        )
        put.kernel("count_fresh")(self._fresh_in_tile, grid, old.size, new.size, grid=1, block=BLOCK)
        put.kernel("collect_fresh")(*batch, self.fresh_keys, self.fresh_values, self.slots, grid=grid, block=BLOCK)
