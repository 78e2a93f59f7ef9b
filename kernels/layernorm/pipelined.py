"""partial_sums, with the next tiles on their way into shared memory while this one is reduced.

Short rows are taken several at a time, so that every size has as many bytes in flight, and few sums to add up.
"""

import functools

import torch
import triton
import triton.language as tl
from kernels.layernorm.shared import MULTIPROCESSORS, LayerNorm, input_gradient, summed, warps_for

# So many elements are worked on at once on a multiprocessor.
RESIDENT = 8192


@triton.jit
def gradients(
    grad_out, x, weight, means, scales, grad_x, partials, rows, columns,
    ROWS: tl.constexpr, BLOCK: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    lanes = tl.arange(0, BLOCK)[None, :]
    weights = tl.load(weight + lanes, lanes < columns, 0.0)
    grad_weight, grad_bias = tl.zeros([ROWS, BLOCK], tl.float32), tl.zeros([ROWS, BLOCK], tl.float32)
    for first in tl.range(tl.program_id(0) * ROWS, rows, tl.num_programs(0) * ROWS, num_stages=STAGES):
        row = first + tl.arange(0, ROWS)[:, None]
        inside, at = (row < rows) & (lanes < columns), row.to(tl.int64) * columns + lanes
        upstream, scale = tl.load(grad_out + at, inside, 0.0).to(tl.float32), tl.load(scales + row, row < rows, 0.0)
        normalised = (tl.load(x + at, inside, 0.0).to(tl.float32) - tl.load(means + row, row < rows, 0.0)) * scale
        tl.store(grad_x + at, input_gradient(normalised, upstream * weights, scale, columns), inside)
        grad_weight += upstream * normalised
        grad_bias += upstream
    sums = partials + tl.program_id(0) * 2 * columns + lanes
    tl.store(sums, tl.sum(grad_weight, 0, keep_dims=True), lanes < columns)
    tl.store(sums + columns, tl.sum(grad_bias, 0, keep_dims=True), lanes < columns)


def backward(tile, stages, grad_out, x, weight, means, scales):
    (rows, columns), grad_x = x.shape, torch.empty_like(x)
    tile = max(tile, block := triton.next_power_of_2(columns))
    programs = min(MULTIPROCESSORS * max(RESIDENT // tile, 1), triton.cdiv(rows, tile // block))
    partials = means.new_empty(programs, 2, columns)
    tensors = grad_out, x, weight, means, scales, grad_x, partials
    gradients[(programs,)](*tensors, rows, columns, tile // block, block, stages, num_warps=warps_for(tile))
    return grad_x, *summed(partials, weight.dtype)


def run(x, weight, bias, TILE, STAGES):
    return LayerNorm.apply(x, weight, bias, functools.partial(backward, TILE, STAGES))
