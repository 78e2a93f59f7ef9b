"""The last tile of a row stays in registers, so a row that fits one tile is one coalesced read and one write.
A longer row is read again backwards, so that the tiles which L2 still holds come first.
"""

import torch
import triton
import triton.language as tl

# The running maximum starts finite, so that a tile of -inf gives exp(-inf) and not exp(-inf + inf).
LOWEST = tl.constexpr(-3.4028234e38)


@triton.jit
def last_tile_kept(x, out, columns, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * columns
    lanes = tl.arange(0, BLOCK_SIZE)
    last = (columns - 1) // BLOCK_SIZE * BLOCK_SIZE
    peak = tl.full([], LOWEST, tl.float32)
    total = tl.zeros([], tl.float32)
    for start in range(0, last, BLOCK_SIZE):
        tile = tl.load(x + row + start + lanes)
        grown = tl.maximum(peak, tl.max(tile))
        total = total * tl.exp(peak - grown) + tl.sum(tl.exp(tile - grown))
        peak = grown
    kept = tl.load(x + row + last + lanes, last + lanes < columns, -float("inf"), eviction_policy="evict_first")
    top = tl.maximum(peak, tl.max(kept))
    weights = tl.exp(kept - top)
    scale = 1 / (total * tl.exp(peak - top) + tl.sum(weights))
    tl.store(out + row + last + lanes, weights * scale, last + lanes < columns, cache_modifier=".cs")
    for done in range(0, last, BLOCK_SIZE):
        at = row + last - BLOCK_SIZE - done + lanes
        tile = tl.load(x + at, eviction_policy="evict_first")
        tl.store(out + at, tl.exp(tile - top) * scale, cache_modifier=".cs")


def run(x: torch.Tensor, out: torch.Tensor, rows: int, columns: int, BLOCK_SIZE: int, num_warps: int) -> None:
    last_tile_kept[(rows,)](x, out, columns, BLOCK_SIZE, num_warps=num_warps)
