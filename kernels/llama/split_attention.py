"""Each key head's past is split among blocks, so that a small batch fills the GPU. A second kernel joins them."""

import torch
import triton
import triton.language as tl
from kernels.llama.overlap import PIECES, prefetch, wait_for_inputs
from torch import Tensor

# The queries of one key head are padded to the fewest rows that a tensor core takes.
PADDED = tl.constexpr(16)
# From so many places in a part on, it is read in larger tiles.
LONG_PART = 512


@triton.jit
def take_in(query, keys, values, begin, end, scale, top, total, mixed, TILE: tl.constexpr):
    """Add these places of one head to a running softmax: its largest score, its sum, and its mix of the values."""
    WIDTH: tl.constexpr = query.shape[1]
    for start in range(begin, end, TILE):
        places = start + tl.arange(0, TILE)
        at, inside = places[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :], places < end
        key, value = tl.load(keys + at, inside[:, None], 0.0), tl.load(values + at, inside[:, None], 0.0)
        scores = tl.where(inside[None, :], tl.dot(query, tl.trans(key)) * scale, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fading = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        mixed = tl.dot(weights.to(value.dtype), value, mixed * fading[:, None])
        top, total = new_top, total * fading + tl.sum(weights, 1)
    return top, total, mixed


@triton.jit
def attend_to_part(
    queries, keys, values, parts, log_sums, length, head_stride, scale,
    GROUP: tl.constexpr, WIDTH: tl.constexpr, TILE: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    head, part, splits = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    begin, end = part * length // splits, (part + 1) * length // splits
    if OVERLAP and end - begin >= PIECES:
        firsts = head * head_stride + (begin + tl.arange(0, PIECES)) * WIDTH
        prefetch(keys + firsts, WIDTH)
        prefetch(values + firsts, WIDTH)
    wait_for_inputs(OVERLAP)
    members, lanes = tl.arange(0, PADDED), tl.arange(0, WIDTH)[None, :]
    rows, is_real = head * GROUP + members, members < GROUP
    query = tl.load(queries + rows[:, None] * WIDTH + lanes, is_real[:, None], 0.0)
    top, total = tl.full([PADDED], -float("inf"), tl.float32), tl.zeros([PADDED], tl.float32)
    mixed = tl.zeros([PADDED, WIDTH], tl.float32)
    keys, values = keys + head * head_stride, values + head * head_stride
    top, total, mixed = take_in(query, keys, values, begin, end, scale, top, total, mixed, TILE)
    tl.store(parts + (rows * splits + part)[:, None] * WIDTH + lanes, mixed / total[:, None], is_real[:, None])
    tl.store(log_sums + rows * splits + part, top + tl.log(total), is_real)


@triton.jit
def join_parts(parts, log_sums, out, splits, MOST: tl.constexpr, WIDTH: tl.constexpr, OVERLAP: tl.constexpr):
    wait_for_inputs(OVERLAP)
    row, numbers, lanes = tl.program_id(0), tl.arange(0, MOST), tl.arange(0, WIDTH)
    logs = tl.load(log_sums + row * splits + numbers, numbers < splits, -float("inf"))
    mixed = tl.load(parts + (row * splits + numbers)[:, None] * WIDTH + lanes, (numbers < splits)[:, None], 0.0)
    weights = tl.exp(logs - tl.max(logs))
    tl.store(out + row * WIDTH + lanes, tl.sum(mixed * weights[:, None], 0) / tl.sum(weights))


def run(queries: Tensor, keys: Tensor, values: Tensor, SPLITS: int, OVERLAP: bool = False) -> Tensor:
    (batch, heads, width), (kv_heads, length) = queries.shape, keys.shape[1:3]
    out, splits = queries.new_empty(batch, heads * width), min(SPLITS, length)
    parts = out if splits == 1 else out.new_empty(batch * heads, splits, width, dtype=torch.float32)
    log_sums = out.new_empty(batch * heads, splits, dtype=torch.float32)
    early = {"OVERLAP": OVERLAP, "launch_pdl": OVERLAP}
    tile, most_stages = (128, 3) if length // splits >= LONG_PART else (64, 4)
    stages = min(triton.cdiv(length, splits * tile) + 1, most_stages)
    attend_to_part[batch * kv_heads, splits](
        queries, keys, values, parts, log_sums, length, keys.stride(1), width**-0.5, heads // kv_heads, width, tile,
        num_stages=stages, **early,
    )  # fmt: skip
    if splits > 1:
        join_parts[(batch * heads,)](parts, log_sums, out, splits, SPLITS, width, num_warps=1, **early)
    return out
