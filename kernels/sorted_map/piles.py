"""A batch of keys in piles, which a map looks up with fewer reads of memory. piles.cu says why."""

import cupy
from kernels.sorted_map.table import tiles, words

from kernelrank import cuda

BLOCK, TILE = 1024, 8192


class Piles:
    def __init__(self, keys: cupy.ndarray, bits: int) -> None:
        """The batch must not be empty."""
        self._module, count = cuda.load("piles.cu", PILE_BITS=bits), keys.size
        self._geometry = {"grid": tiles(count, TILE), "block": BLOCK}
        self.keys, self._places = words(count), words(count)
        heights, claims = cupy.zeros(2**bits, cupy.uint32), words(tiles(count, TILE) * 2**bits)
        self._launch("count_piles", keys, count, heights, claims)
        self._launch("deal", keys, count, heights, claims, self.keys, self._places)

    def gather(self, values: cupy.ndarray, found: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
        """The answers to `self.keys`, in the order of the batch."""
        ordered = cupy.empty_like(values), cupy.empty_like(found)
        self._launch("gather", self._places, values.size, values, found, *ordered)
        return ordered

    def _launch(self, name: str, *arguments: object) -> None:
        self._module.kernel(name)(*arguments, **self._geometry)
