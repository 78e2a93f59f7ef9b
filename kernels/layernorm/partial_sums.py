"""A few programs for each multiprocessor walk over the rows, and keep their share of dweight and dbias in registers.

There are no atomics. A second kernel adds up the programs' sums.
"""

import torch
import triton
import triton.language as tl
from kernels.layernorm.shared import MULTIPROCESSORS, LayerNorm, input_gradient, summed, warps_for

# So many warps fit on a multiprocessor at this kernel's use of registers.
RESIDENT_WARPS = 16


@triton.jit
def gradients(grad_out, x, weight, means, scales, grad_x, partials, rows, columns, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    inside = lanes < columns
    weights = tl.load(weight + lanes, inside, 0.0)
    grad_weight, grad_bias = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        at = tl.cast(row, tl.int64) * columns + lanes
        upstream, scale = tl.load(grad_out + at, inside, 0.0).to(tl.float32), tl.load(scales + row)
        normalised = (tl.load(x + at, inside, 0.0).to(tl.float32) - tl.load(means + row)) * scale
        tl.store(grad_x + at, input_gradient(normalised, upstream * weights, scale, columns), inside)
        grad_weight += upstream * normalised
        grad_bias += upstream
    sums = partials + tl.program_id(0) * 2 * columns + lanes
    tl.store(sums, grad_weight, inside)
    tl.store(sums + columns, grad_bias, inside)


def backward(grad_out, x, weight, means, scales):
    (rows, columns), grad_x = x.shape, torch.empty_like(x)
    warps = warps_for(block := triton.next_power_of_2(columns))
    programs = min(MULTIPROCESSORS * max(RESIDENT_WARPS // warps, 1), rows)
    partials = means.new_empty(programs, 2, columns)
    gradients[(programs,)](grad_out, x, weight, means, scales, grad_x, partials, rows, columns, block, num_warps=warps)
    return grad_x, *summed(partials, weight.dtype)


def run(x, weight, bias):
    return LayerNorm.apply(x, weight, bias, backward)
