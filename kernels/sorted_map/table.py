"""One copy of a map on the GPU: sorted keys, their values, and the index of index.cuh."""

import cupy

from kernelrank import cuda

FANOUT, LEVELS = 16, 8
# Positions are 32-bit, and kernels round them up to whole tiles.
MAX_CAPACITY = 2**31


def words(count: int) -> cupy.ndarray:
    return cupy.empty(count, cupy.uint32)


def tiles(count: int, tile: int) -> int:
    return max(1, -(-count // tile))


class Table:
    def __init__(self, capacity: int) -> None:
        if capacity > MAX_CAPACITY:
            raise OverflowError(f"a map holds at most {MAX_CAPACITY:,} entries")
        self.capacity = capacity
        self.keys, self.values = words(capacity + FANOUT), words(capacity + FANOUT)
        self.index = words(2 * (capacity // FANOUT) + 32 * LEVELS)
        # The size lives on the GPU, so that no operation has to wait for the one before it.
        self.size = cupy.zeros(1, cupy.uint32)
        self.size_bound = 0
        self._indexed = (self.keys, self.index, self.size, capacity)
        self.pad_index = cuda.load("index.cu").kernel("pad_index").bind(*self._indexed, grid=1, block=(FANOUT, LEVELS))
        self.pad_index()

    def build_index(self) -> None:
        cuda.load("index.cu").kernel("build_index")(*self._indexed, threads=tiles(self.size_bound, FANOUT), block=256)
        self.pad_index()

    def exact_size(self) -> int:
        """Waits for the GPU."""
        self.size_bound = int(self.size.item())
        return self.size_bound
