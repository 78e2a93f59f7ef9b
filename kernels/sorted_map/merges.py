"""The second half of a put, four ways. Each takes a sorted batch, and leaves `new` merged and indexed."""

from collections.abc import Callable

import cupy
from kernels.sorted_map.batch import Batch
from kernels.sorted_map.table import Table, tiles, words

from kernelrank import cuda

Merge = Callable[[Table, Batch, Table], None]

BLOCK, PATH_TILE, SHIFT_TILE = 256, 256 * 7, 256 * 4
ONE_PASS_BLOCK, ONE_PASS_TILE = 512, 512 * 16


def single_thread(old: Table, batch: Batch, new: Table) -> None:
    batch.find_fresh(old, new)
    merge = cuda.load("merge_single_thread.cu").kernel()
    merge(
        old.keys,
        old.values,
        old.size,
        batch.fresh_keys,
        batch.fresh_values,
        new.size,
        new.keys,
        new.values,
        grid=1,
        block=1,
    )
    new.build_index()


def merge_path(old: Table, batch: Batch, new: Table) -> None:
    batch.find_fresh(old, new)
    module, grid = cuda.load("merge_path.cu"), tiles(new.size_bound, PATH_TILE)
    splits = words(grid + 1)
    module.kernel("merge_path_split")(
        old.keys, old.size, batch.fresh_keys, new.size, grid, splits, threads=grid + 1, block=BLOCK
    )
    sources = old.keys, old.values, batch.fresh_keys, batch.fresh_values
    module.kernel("merge_path")(*sources, new.size, splits, new.keys, new.values, grid=grid, block=BLOCK)
    new.build_index()


def shift(old: Table, batch: Batch, new: Table) -> None:
    batch.find_fresh(old, new)
    module, grid = cuda.load("merge_shift.cu"), tiles(new.size_bound, SHIFT_TILE)
    splits = words(grid + 1)
    module.kernel("merge_shift_split")(batch.slots, old.size, new.size, grid, splits, threads=grid + 1, block=BLOCK)
    sources = old.keys, old.values, batch.fresh_keys, batch.fresh_values, batch.slots
    module.kernel("merge_shift")(
        *sources, new.size, splits, new.keys, new.values, new.index, new.capacity, grid=grid, block=BLOCK
    )
    new.pad_index()


def one_pass(old: Table, batch: Batch, new: Table) -> None:
    module, grid = cuda.load("merge_one_pass.cu"), tiles(new.size_bound, ONE_PASS_TILE)
    shared = words(grid + 1), cupy.empty(grid + 1, cupy.uint64)
    module.kernel("one_pass_split")(
        old.keys, old.size, batch.sorted[0], batch.count, grid, *shared, threads=grid + 1, block=BLOCK
    )
    sources = old.keys, old.values, old.size, *batch.sorted, batch.count
    module.kernel("merge_one_pass")(
        *sources, *shared, new.keys, new.values, new.index, new.size, new.capacity, grid=grid, block=ONE_PASS_BLOCK
    )
    new.pad_index()
