"""The composed layer for many tokens: a block takes a whole key head, and rotates, appends and attends in one go.

So many heads fill the GPU without a split. The kernels start early, which needs Hopper.
"""

import torch
import triton
import triton.language as tl
from kernels.llama import add_norm, swiglu
from kernels.llama.overlap import wait_for_inputs
from kernels.llama.split_attention import PADDED, take_in
from torch import Tensor
from torch.nn.functional import linear


@triton.jit
def rotated(heads, wanted, cos, sin, WIDTH: tl.constexpr):
    """`heads` is a column of pointers."""
    HALF: tl.constexpr = WIDTH // 2
    lanes = tl.arange(0, WIDTH)[None, :]
    cosines, sines = tl.load(cos + lanes % HALF).to(tl.float32), tl.load(sin + lanes % HALF).to(tl.float32)
    own, other = tl.load(heads + lanes, wanted, 0.0), tl.load(heads + (lanes ^ HALF), wanted, 0.0)
    return (own * cosines + other * tl.where(lanes < HALF, -sines, sines)).to(own.dtype)


@triton.jit
def append_and_attend(
    qkv, cos, sin, keys, values, out, position, context, scale,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, WIDTH: tl.constexpr, TILE: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    wait_for_inputs(OVERLAP)
    head, members, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, PADDED)[:, None], tl.arange(0, WIDTH)[None, :]
    token, own = qkv + head // KV_HEADS * KV_HEADS * (GROUP + 2) * WIDTH, head % KV_HEADS
    query = rotated(token + (own * GROUP + members) * WIDTH, members < GROUP, cos, sin, WIDTH)
    one = tl.zeros([1, 1], tl.int32)
    key = rotated(token + (KV_HEADS * GROUP + own + one) * WIDTH, one == 0, cos, sin, WIDTH)
    value = tl.load(token + (KV_HEADS * (GROUP + 1) + own) * WIDTH + lanes)
    keys, values = keys + head * context * WIDTH, values + head * context * WIDTH
    tl.store(keys + position * WIDTH + lanes, key)
    tl.store(values + position * WIDTH + lanes, value)
    # The sums start with this token, which is still in registers.
    top, total = tl.sum(query.to(tl.float32) * key.to(tl.float32), 1) * scale, tl.full([PADDED], 1.0, tl.float32)
    mixed = tl.broadcast_to(value.to(tl.float32), [PADDED, WIDTH])
    top, total, mixed = take_in(query, keys, values, 0, position, scale, top, total, mixed, TILE)
    tl.store(out + (head * GROUP + members) * WIDTH + lanes, mixed / total[:, None], members < GROUP)


def run(
    x: Tensor, residual: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, position: int,
    attention_norm_weight: Tensor, attention_norm_eps: float, qkv_weight: Tensor, mix_weight: Tensor,
    mlp_norm_weight: Tensor, mlp_norm_eps: float, mlp_gate_up_weight: Tensor, mlp_down_weight: Tensor, OVERLAP: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    (batch, kv_heads, context, width), mixed = keys.shape, torch.empty_like(x)
    x, residual = add_norm.run(x, residual, attention_norm_weight, attention_norm_eps, OVERLAP)
    append_and_attend[(batch * kv_heads,)](
        linear(x, qkv_weight), cos, sin, keys, values, mixed, position, context, width**-0.5,
        kv_heads, x.shape[1] // (kv_heads * width), width, 64, OVERLAP, num_stages=3, launch_pdl=OVERLAP,
    )  # fmt: skip
    x, residual = add_norm.run(linear(mixed, mix_weight), residual, mlp_norm_weight, mlp_norm_eps, OVERLAP)
    return swiglu.run(x, mlp_gate_up_weight, mlp_down_weight, 64, 4, OVERLAP), residual
