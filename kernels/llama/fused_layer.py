"""A layer as four products and attention. The norms, the rotation, the append and the adds ride on the products.

With OVERLAP, each kernel starts early, and fetches weights while it waits for its inputs.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from kernels.llama import split_attention
from kernels.llama.products import WARPS, paired_products, products
from torch import Tensor

# For one token, a few and many: a block's rows, a warp's columns, Triton's stages, and the columns that are fetched
# ahead. They were tuned together, on an H100.
TILES = {
    "qkv": [(8, 512, 3, 2048), (16, 128, 6, 512), (32, 32, 3, 512)],
    "mix": [(8, 512, 3, 2048), (16, 128, 6, 2048), (16, 32, 3, 512)],
    "gate_up": [(4, 256, 3, 2048), (16, 64, 4, 512), (32, 32, 3, 512)],
    "down": [(4, 512, 3, 2048), (16, 128, 6, 2048), (32, 32, 3, 512)],
}
FEW = 8


@triton.jit
def norm_qkv_rope_append(
    x, residual, norm, eps, weights, cos, sin, queries, keys, values, position, context, batch,
    HIDDEN: tl.constexpr, KV_HEADS: tl.constexpr, HALF: tl.constexpr,
    BATCH: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr, AHEAD: tl.constexpr,
):  # fmt: skip
    HEADS: tl.constexpr = HIDDEN // (2 * HALF)
    head, lane = tl.program_id(1), tl.program_id(0) * (ROWS // 2)
    first, second = paired_products(
        x, residual, norm, eps, weights, head * 2 * HALF + lane, HALF, batch, HIDDEN, BATCH, ROWS, DEPTH, AHEAD
    )
    tokens, lanes = tl.arange(0, BATCH)[:, None].to(tl.int64), lane + tl.arange(0, ROWS // 2)[None, :]
    if head < HEADS + KV_HEADS:
        cosines, sines = tl.load(cos + lanes).to(tl.float32), tl.load(sin + lanes).to(tl.float32)
        first, second = first * cosines - second * sines, second * cosines + first * sines
    if head < HEADS:
        target = queries + (tokens * HEADS + head) * 2 * HALF + lanes
    else:
        cache = keys if head < HEADS + KV_HEADS else values
        target = cache + ((tokens * KV_HEADS + (head - HEADS) % KV_HEADS) * context + position) * 2 * HALF + lanes
    tl.store(target, first, tokens < batch)
    tl.store(target + HALF, second, tokens < batch)


@triton.jit
def norm_swiglu(
    x, norm, eps, weights, out, batch,
    HIDDEN: tl.constexpr, WIDE: tl.constexpr,
    BATCH: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr, AHEAD: tl.constexpr,
):  # fmt: skip
    first, tokens = tl.program_id(0) * (ROWS // 2), tl.arange(0, BATCH)[:, None]
    gate, up = paired_products(x, None, norm, eps, weights, first, WIDE, batch, HIDDEN, BATCH, ROWS, DEPTH, AHEAD)
    at = tokens * WIDE + first + tl.arange(0, ROWS // 2)[None, :]
    tl.store(out + at, gate * tl.sigmoid(gate) * up, tokens < batch)


@triton.jit
def project_and_add(
    x, weights, one, other, out, batch,
    WIDTH: tl.constexpr, HIDDEN: tl.constexpr,
    BATCH: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr, AHEAD: tl.constexpr,
):  # fmt: skip
    rows, tokens = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BATCH)[:, None]
    result = products(x, None, None, 0.0, weights, rows, batch, WIDTH, BATCH, DEPTH, AHEAD)
    at = tokens * HIDDEN + rows[None, :]
    if one is not None:
        result += tl.load(one + at, tokens < batch) + tl.load(other + at, tokens < batch)
    tl.store(out + at, result, tokens < batch)


def tiled(product: str, batch: int, width: int, overlap: bool) -> dict[str, Any]:
    rows, depth, stages, ahead = TILES[product][(batch > 1) + (batch > FEW)]
    shape = {"BATCH": triton.next_power_of_2(batch), "ROWS": rows, "DEPTH": min(depth, width // WARPS.value)}
    return shape | {"AHEAD": ahead * overlap, "num_stages": stages, "launch_pdl": overlap}


def run(
    x: Tensor, residual: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, position: int,
    attention_norm_weight: Tensor, attention_norm_eps: float, qkv_weight: Tensor, mix_weight: Tensor,
    mlp_norm_weight: Tensor, mlp_norm_eps: float, mlp_gate_up_weight: Tensor, mlp_down_weight: Tensor, SPLITS: int,
    OVERLAP: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    (batch, kv_heads, context, width), (hidden, wide) = keys.shape, mlp_down_weight.shape
    queries, gated = x.new_empty(batch, hidden // width, width), x.new_empty(batch, wide)
    total, out = torch.empty_like(x), torch.empty_like(x)
    tiles = tiled("qkv", batch, hidden, OVERLAP)
    norm_qkv_rope_append[width // tiles["ROWS"], len(qkv_weight) // width](
        x, residual, attention_norm_weight, attention_norm_eps, qkv_weight, cos, sin, queries, keys, values,
        position, context, batch, hidden, kv_heads, width // 2, **tiles,
    )  # fmt: skip
    mixed = split_attention.run(queries, keys[:, :, : position + 1], values[:, :, : position + 1], SPLITS, OVERLAP)
    tiles = tiled("mix", batch, hidden, OVERLAP)
    project_and_add[(hidden // tiles["ROWS"],)](mixed, mix_weight, x, residual, total, batch, hidden, hidden, **tiles)
    tiles = tiled("gate_up", batch, hidden, OVERLAP)
    norm_swiglu[(2 * wide // tiles["ROWS"],)](
        total, mlp_norm_weight, mlp_norm_eps, mlp_gate_up_weight, gated, batch, hidden, wide, **tiles
    )
    tiles = tiled("down", batch, wide, OVERLAP)
    project_and_add[(hidden // tiles["ROWS"],)](gated, mlp_down_weight, None, None, out, batch, wide, hidden, **tiles)
    return out, total
