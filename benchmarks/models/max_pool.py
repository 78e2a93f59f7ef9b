"""The 3 × 3 pooling with a stride of 2, without the indices that torch's kernel writes as well."""

import triton
import triton.language as tl

BLOCK = 512


@triton.jit
def max_pool(x, out, count, SIDE: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    half = SIDE // 2
    plane, row, column = at // (half * half), 2 * (at // half % half), 2 * (at % half)
    top = tl.full([BLOCK], -float("inf"), tl.float32)
    for down in tl.static_range(-1, 2):
        for right in tl.static_range(-1, 2):
            inside = (at < count) & (row + down >= 0) & (column + right >= 0)
            top = tl.maximum(
                top, tl.load(x + (plane * SIDE + row + down) * SIDE + column + right, inside, -float("inf"))
            )
    tl.store(out + at, top, at < count)


def run(input):
    *planes, side, _ = input.shape
    out = input.new_empty(*planes, side // 2, side // 2)
    max_pool[(triton.cdiv(out.numel(), BLOCK),)](input, out, out.numel(), side, BLOCK)
    return out
