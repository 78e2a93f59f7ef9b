"""The formula as it is written: a program for each row, and a pass each for the maximum, the sum and the result.
Every row is read three times.
"""

import torch
import triton
import triton.language as tl


@triton.jit
def three_passes(x, out, columns, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * columns
    lanes = tl.arange(0, BLOCK_SIZE)
    peaks = tl.full([BLOCK_SIZE], -float("inf"), tl.float32)
    for start in range(0, columns, BLOCK_SIZE):
        tile = tl.load(x + row + start + lanes, start + lanes < columns, -float("inf"))
        peaks = tl.maximum(peaks, tile)
    peak = tl.max(peaks)
    sums = tl.zeros([BLOCK_SIZE], tl.float32)
    for start in range(0, columns, BLOCK_SIZE):
        tile = tl.load(x + row + start + lanes, start + lanes < columns, -float("inf"))
        sums += tl.exp(tile - peak)
    scale = 1 / tl.sum(sums)
    for start in range(0, columns, BLOCK_SIZE):
        tile = tl.load(x + row + start + lanes, start + lanes < columns)
        tl.store(out + row + start + lanes, tl.exp(tile - peak) * scale, start + lanes < columns)


def run(x: torch.Tensor, out: torch.Tensor, rows: int, columns: int, BLOCK_SIZE: int, num_warps: int) -> None:
    three_passes[(rows,)](x, out, columns, BLOCK_SIZE, num_warps=num_warps)
