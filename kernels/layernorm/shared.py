"""What the Triton variants have in common: the forward kernel, the sum of partial gradients, and autograd's glue."""

import torch
import triton
import triton.language as tl

EPSILON = 1e-5
MULTIPROCESSORS = torch.cuda.get_device_properties().multi_processor_count


def warps_for(elements, each=16):
    """The number of warps at which a thread holds `each` elements."""
    return min(max(elements // (32 * each), 1), 32)


@triton.jit
def normalise(x, weight, bias, out, means, scales, columns, epsilon, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    lanes = tl.arange(0, BLOCK)
    inside = lanes < columns
    values = tl.load(x + row * columns + lanes, inside, 0.0).to(tl.float32)
    mean = tl.sum(values) / columns
    centred = tl.where(inside, values - mean, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / columns + epsilon)
    result = centred * scale * tl.load(weight + lanes, inside) + tl.load(bias + lanes, inside)
    tl.store(out + row * columns + lanes, result, inside)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)


@triton.jit
def input_gradient(normalised, weighted, scale, columns):
    """Rows lie along the last axis. `weighted` is the output's gradient times the weight, and 0 past a row's end."""
    along = tl.sum(normalised * weighted, -1, keep_dims=True) / columns
    common = tl.sum(weighted, -1, keep_dims=True) / columns
    return (weighted - normalised * along - common) * scale


@triton.jit
def add_partials(partials, totals, count, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.arange(0, ROWS)[:, None]
    lanes = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    values = tl.load(partials + rows * width + lanes[None, :], (rows < count) & (lanes[None, :] < width), 0.0)
    tl.store(totals + lanes, tl.sum(values, 0), lanes < width)


def summed(partials, dtype):
    """From float32 [programs, 2, columns] to the gradients of weight and bias."""
    count, width, columns = len(partials), partials[0].numel(), 16
    totals, rows = partials.new_empty(partials.shape[1:], dtype=dtype), triton.next_power_of_2(count)
    grid = (triton.cdiv(width, columns),)
    add_partials[grid](partials, totals, count, width, rows, columns, num_warps=warps_for(rows * columns))
    return totals.unbind()


class LayerNorm(torch.autograd.Function):
    """`backward` is the variant's own, and returns the three gradients."""

    @staticmethod
    def forward(context, x, weight, bias, backward):
        (rows, columns), out = x.shape, torch.empty_like(x)
        means, scales = x.new_empty((2, rows), dtype=torch.float32)
        block = triton.next_power_of_2(columns)
        normalise[(rows,)](x, weight, bias, out, means, scales, columns, EPSILON, block, num_warps=warps_for(block, 32))
        context.save_for_backward(x, weight, means, scales)
        context.own_backward = backward
        return out

    @staticmethod
    def backward(context, grad_out):
        return *context.own_backward(grad_out.contiguous(), *context.saved_tensors), None
