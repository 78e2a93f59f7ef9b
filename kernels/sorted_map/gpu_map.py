"""A sorted map of 32-bit keys and values on the GPU.

    numbers = SortedMap()
    numbers.put(keys, values)           # arrays of uint32; the last write wins, also within a batch
    values, found = numbers.get(keys)
    numbers[7] = 49
    for key, value in numbers.items(0, 100): ...

It is a sorted array under a static search tree. A put or a delete rewrites the whole array in one pass, so both suit
large batches. Work goes to CuPy's current stream, and a map is to be used from one stream.
"""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from kernels.sorted_map import merges
from kernels.sorted_map.batch import Batch
from kernels.sorted_map.table import MAX_CAPACITY, Table, tiles, words

from kernelrank import cuda

LARGEST_KEY = 2**32 - 1
BLOCK, WIDE_BLOCK = 256, 1024
DELETE_TILE, DELETE_GROUP, RANGE_TILE = 1024, 32 * 1024, 2048


def _on_gpu(numbers: Any) -> cupy.ndarray:
    if getattr(numbers, "dtype", None) != np.uint32:
        numbers = numbers if isinstance(numbers, cupy.ndarray) else np.asarray(numbers)
        if numbers.size and (numbers.dtype.kind not in "iu" or not 0 <= numbers.min() <= numbers.max() <= LARGEST_KEY):
            raise ValueError(f"keys and values are whole numbers from 0 to {LARGEST_KEY}")
    return cupy.asarray(numbers, np.uint32, order="C").ravel()


def _pair(first: Any, second: Any) -> tuple[cupy.ndarray, cupy.ndarray]:
    first, second = _on_gpu(first), _on_gpu(second)
    if first.size != second.size:
        raise ValueError(f"the two arrays differ in length: {first.size} and {second.size}")
    return first, second


class SortedMap:
    def __init__(self, capacity: int = 1024) -> None:
        self.table = Table(capacity)
        self._spare: Table | None = None
        self._batch: Batch | None = None

    def load_sorted(self, keys: Any, values: Any) -> None:
        """Replace the contents with keys that are already strictly ascending."""
        keys, values = _pair(keys, values)
        table = self.table = self.table if keys.size <= self.table.capacity else Table(keys.size)
        table.keys[: keys.size], table.values[: keys.size] = keys, values
        table.size.fill(keys.size)
        table.size_bound = keys.size
        table.build_index()

    def contents(self) -> tuple[cupy.ndarray, cupy.ndarray]:
        """Views of all keys and values, good until the next change."""
        return self.table.keys[: len(self)], self.table.values[: len(self)]

    def get(self, keys: Any, indexed: bool = True) -> tuple[cupy.ndarray, cupy.ndarray]:
        """The values, and whether each key was found. A missing key's value is 0."""
        keys, table = _on_gpu(keys), self.table
        values, found = words(keys.size), cupy.empty(keys.size, bool)
        search = cuda.load("get.cu").kernel("get_indexed" if indexed else "get_binary")
        whole = table.keys, table.values, table.index, table.size, table.capacity
        search(*whole, keys, keys.size, values, found, grid=tiles(keys.size, BLOCK), block=BLOCK)
        return values, found

    def put(self, keys: Any, values: Any, merge: merges.Merge = merges.one_pass) -> None:
        keys, values = _pair(keys, values)
        if not keys.size:
            return
        if self._batch is None or self._batch.count != keys.size:
            self._batch = Batch(keys.size)
        old, new = self.table, self._next_table(keys.size)
        self._batch.sort(keys, values)
        merge(old, self._batch, new)
        self.table, self._spare = new, old

    def delete(self, keys: Any) -> None:
        """Keys that are missing are passed over."""
        keys, old, new, module = _on_gpu(keys), self.table, self._next_table(0), cuda.load("delete.cu")
        groups = tiles(old.size_bound, DELETE_GROUP)
        marks, before_tile, in_group = cupy.zeros(groups * WIDE_BLOCK, np.uint32), words(groups * 32), words(groups + 1)
        searched = old.keys, old.index, old.size, old.capacity
        module.kernel("mark_deleted")(*searched, keys, keys.size, marks, grid=tiles(keys.size, BLOCK), block=BLOCK)
        module.kernel("count_marks")(marks, before_tile, in_group, grid=groups, block=WIDE_BLOCK)
        module.kernel("count_deleted")(in_group, groups, old.size, new.size, grid=1, block=WIDE_BLOCK)
        source, target = (old.keys, old.values, old.size), (new.keys, new.values, new.index, new.capacity)
        grid = tiles(old.size_bound, DELETE_TILE)
        module.kernel("compact")(*source, marks, before_tile, in_group, *target, grid=grid, block=BLOCK)
        new.pad_index()
        self.table, self._spare = new, old

    def ranges(self, lows: Any, highs: Any) -> tuple[cupy.ndarray, cupy.ndarray, cupy.ndarray]:
        """Offsets, keys and values. Range i, both ends included, is [offsets[i] : offsets[i + 1]] of the last two."""
        (lows, highs), table, module = _pair(lows, highs), self.table, cuda.load("range.cu")
        count, grid = lows.size, tiles(lows.size, WIDE_BLOCK)
        firsts, offsets, in_block = words(count), cupy.empty(count + 1, np.int64), cupy.empty(grid + 1, np.int64)
        searched = table.keys, table.index, table.size, table.capacity
        module.kernel("locate_ranges")(
            *searched, lows, highs, count, firsts, offsets, in_block, grid=grid, block=WIDE_BLOCK
        )
        module.kernel("scan_ranges")(in_block, grid, grid=1, block=WIDE_BLOCK)
        module.kernel("finish_offsets")(offsets, count, in_block, grid=grid, block=WIDE_BLOCK)
        total = int(offsets[count])
        keys, values = words(total), words(total)
        located = table.keys, table.values, firsts, offsets, count
        module.kernel("copy_ranges")(*located, total, keys, values, grid=tiles(total, RANGE_TILE), block=BLOCK)
        return offsets, keys, values

    def items(self, low: int = 0, high: int = LARGEST_KEY) -> Iterator[tuple[int, int]]:
        """The entries from `low` to `high`, both included, in the order of their keys."""
        _, keys, values = self.ranges([low], [high])
        return zip(keys.tolist(), values.tolist(), strict=True)

    def _next_table(self, added: int) -> Table:
        """Where the next change goes. Only a map that might be full asks the GPU for its exact size."""
        old = self.table
        capacity = old.capacity
        if old.size_bound + added > capacity and old.exact_size() + added > capacity:
            capacity = max(min(2 * capacity, MAX_CAPACITY), old.size_bound + added)
        if self._spare is None or self._spare.capacity < capacity:
            self._spare = Table(capacity)
        self._spare.size_bound = old.size_bound + added
        return self._spare

    def __len__(self) -> int:
        return self.table.exact_size()

    def __iter__(self) -> Iterator[int]:
        return (key for key, _ in self.items())

    def __contains__(self, key: int) -> bool:
        return bool(self.get([key])[1][0])

    def __getitem__(self, key: int) -> int:
        values, found = self.get([key])
        if not found[0]:
            raise KeyError(key)
        return int(values[0])

    def __setitem__(self, key: int, value: int) -> None:
        self.put([key], [value])

    def __delitem__(self, key: int) -> None:
        if key not in self:
            raise KeyError(key)
        self.delete([key])
