"""Online softmax, in tiles: the sum is kept relative to the largest logit so far, and rescaled when that grows.
The maximum and the sum then come from one pass, and every row is read twice.
"""

import torch
import triton
import triton.language as tl

# The running maximum starts finite, so that a tile of -inf gives exp(-inf) and not exp(-inf + inf).
LOWEST = tl.constexpr(-3.4028234e38)


@triton.jit
def two_passes(x, out, columns, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * columns
    lanes = tl.arange(0, BLOCK_SIZE)
    peak = tl.full([], LOWEST, tl.float32)
    sums = tl.zeros([BLOCK_SIZE], tl.float32)
    for start in range(0, columns, BLOCK_SIZE):
        tile = tl.load(x + row + start + lanes, start + lanes < columns, -float("inf"))
        grown = tl.maximum(peak, tl.max(tile))
        sums = sums * tl.exp(peak - grown) + tl.exp(tile - grown)
        peak = grown
    scale = 1 / tl.sum(sums)
    for start in range(0, columns, BLOCK_SIZE):
        tile = tl.load(x + row + start + lanes, start + lanes < columns)
        tl.store(out + row + start + lanes, tl.exp(tile - peak) * scale, start + lanes < columns)


def run(x: torch.Tensor, out: torch.Tensor, rows: int, columns: int, BLOCK_SIZE: int, num_warps: int) -> None:
    two_passes[(rows,)](x, out, columns, BLOCK_SIZE, num_warps=num_warps)
