"""Triton chooses the instructions: tensor descriptors become TMA copies, and tl.dot becomes wgmma.
What is left to choose is the shape of the tiles, the depth of the pipeline and the order, so a search does that.
"""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def gemm(a, b, c, m, n, k, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, BAND: tl.constexpr):
    # Programs go down a band of rows before they go across, so those that run together share their tiles in L2.
    in_band = BAND * tl.cdiv(n, TILE_N)
    top, place = tl.program_id(0) // in_band * BAND, tl.program_id(0) % in_band
    height = tl.minimum(tl.cdiv(m, TILE_M) - top, BAND)
    row, column = (top + place % height) * TILE_M, place // height * TILE_N
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, k, TILE_K):
        sums = tl.dot(a.load([row, start]), b.load([column, start]).T, sums)
    c.store([row, column], sums.to(tl.bfloat16))


def run(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, m, n, k, TILE_M, TILE_N, TILE_K, BAND, STAGES, WARPS):
    shapes = (a, [TILE_M, TILE_K]), (b, [TILE_N, TILE_K]), (c, [TILE_M, TILE_N])
    descriptors = [TensorDescriptor.from_tensor(matrix, tile) for matrix, tile in shapes]
    programs = triton.cdiv(m, TILE_M) * triton.cdiv(n, TILE_N)
    gemm[(programs,)](*descriptors, m, n, k, TILE_M, TILE_N, TILE_K, BAND, num_stages=STAGES, num_warps=WARPS)
