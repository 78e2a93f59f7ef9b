"""The add and the norm in one kernel, which keeps the row in registers."""

import torch
import triton
import triton.language as tl
from kernels.llama.overlap import wait_for_inputs
from torch import Tensor


@triton.jit
def add_norm(x, residual, weight, out, total, columns, eps, BLOCK: tl.constexpr, OVERLAP: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * columns + lanes, lanes < columns
    weights = tl.load(weight + lanes, inside, 0.0)
    wait_for_inputs(OVERLAP)
    row = tl.load(x + at, inside, 0.0) + tl.load(residual + at, inside, 0.0)
    tl.store(total + at, row, inside)
    row = row.to(tl.float32)
    tl.store(out + at, row * tl.rsqrt(tl.sum(row * row) / columns + eps) * weights, inside)


def run(x: Tensor, residual: Tensor, weight: Tensor, eps: float, OVERLAP: bool = False) -> tuple[Tensor, Tensor]:
    (rows, columns), out, total = x.shape, torch.empty_like(x), torch.empty_like(x)
    block = triton.next_power_of_2(columns)
    add_norm[(rows,)](x, residual, weight, out, total, columns, eps, block, OVERLAP, num_warps=8, launch_pdl=OVERLAP)
    return out, total
