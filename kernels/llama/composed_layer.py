"""A layer from the kernels of its parts, with cuBLAS for the plain products. Fusion across the parts must beat this."""

from kernels.llama import add_norm, rope_append, split_attention, swiglu
from torch import Tensor
from torch.nn.functional import linear


def run(
    x: Tensor, residual: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, position: int,
    attention_norm_weight: Tensor, attention_norm_eps: float, qkv_weight: Tensor, mix_weight: Tensor,
    mlp_norm_weight: Tensor, mlp_norm_eps: float, mlp_gate_up_weight: Tensor, mlp_down_weight: Tensor, ROWS: int,
    SPLITS: int,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    x, residual = add_norm.run(x, residual, attention_norm_weight, attention_norm_eps)
    queries = rope_append.run(linear(x, qkv_weight), cos, sin, keys, values, position)
    mixed = split_attention.run(queries, keys[:, :, : position + 1], values[:, :, : position + 1], SPLITS)
    x, residual = add_norm.run(linear(mixed, mix_weight), residual, mlp_norm_weight, mlp_norm_eps)
    return swiglu.run(x, mlp_gate_up_weight, mlp_down_weight, ROWS, STAGES=4), residual
