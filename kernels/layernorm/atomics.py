"""One program for each row, which adds its share of dweight and dbias with atomics.

It reads x and the gradient once, but makes two atomic additions for every element.
"""

import torch
import triton
import triton.language as tl
from kernels.layernorm.shared import LayerNorm, input_gradient, summed, warps_for

# Rows add into so many copies of the sums, so that fewer of them meet at one address.
COPIES = 64


@triton.jit
def gradients(grad_out, x, weight, means, scales, grad_x, partials, columns, COPIES: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    lanes = tl.arange(0, BLOCK)
    inside, at = lanes < columns, row * columns + lanes
    upstream, scale = tl.load(grad_out + at, inside, 0.0).to(tl.float32), tl.load(scales + row)
    normalised = (tl.load(x + at, inside, 0.0).to(tl.float32) - tl.load(means + row)) * scale
    weighted = upstream * tl.load(weight + lanes, inside, 0.0)
    tl.store(grad_x + at, input_gradient(normalised, weighted, scale, columns), inside)
    sums = partials + row % COPIES * 2 * columns + lanes
    tl.atomic_add(sums, upstream * normalised, inside, sem="relaxed")
    tl.atomic_add(sums + columns, upstream, inside, sem="relaxed")


def backward(grad_out, x, weight, means, scales):
    (rows, columns), grad_x = x.shape, torch.empty_like(x)
    partials, block = means.new_zeros(COPIES, 2, columns), triton.next_power_of_2(columns)
    tensors = grad_out, x, weight, means, scales, grad_x, partials
    gradients[(rows,)](*tensors, columns, COPIES, block, num_warps=warps_for(block))
    return grad_x, *summed(partials, weight.dtype)


def run(x, weight, bias):
    return LayerNorm.apply(x, weight, bias, backward)
