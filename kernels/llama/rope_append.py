"""The rotation and both writes to the cache in one kernel, with a warp for each head of each token."""

import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def rope_append(
    qkv, cos, sin, queries, keys, values, position, context,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, HALF: tl.constexpr,
):  # fmt: skip
    token, head, lanes = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.arange(0, HALF)
    source = qkv + (token * (HEADS + 2 * KV_HEADS) + head) * 2 * HALF + lanes
    first, second = tl.load(source).to(tl.float32), tl.load(source + HALF).to(tl.float32)
    cosines, sines = tl.load(cos + lanes).to(tl.float32), tl.load(sin + lanes).to(tl.float32)
    in_cache = ((token * KV_HEADS + (head - HEADS) % KV_HEADS) * context + position) * 2 * HALF
    if head < HEADS + KV_HEADS:
        first, second = first * cosines - second * sines, second * cosines + first * sines
    if head < HEADS:
        target = queries + (token * HEADS + head) * 2 * HALF
    elif head < HEADS + KV_HEADS:
        target = keys + in_cache
    else:
        target = values + in_cache
    tl.store(target + lanes, first)
    tl.store(target + HALF + lanes, second)


def run(qkv: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, position: int) -> Tensor:
    batch, kv_heads, context, width = keys.shape
    heads = qkv.shape[1] // width - 2 * kv_heads
    queries, grid = qkv.new_empty(batch, heads, width), (batch, heads + 2 * kv_heads)
    rope_append[grid](qkv, cos, sin, queries, keys, values, position, context, heads, kv_heads, width // 2, num_warps=1)
    return queries
