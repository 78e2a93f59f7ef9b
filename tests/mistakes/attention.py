import torch
from torch.nn.functional import scaled_dot_product_attention

SIZE = {"heads": 3, "tokens": 131}


def inputs(heads, tokens):
    return {name: torch.randn(heads, tokens, 64).bfloat16() for name in "qkv"}


def causal(q, k, ahead=0):
    return (q @ k.mT / 8).masked_fill(q.new_ones(q.shape[1], q.shape[1]).triu(1 + ahead).bool(), -torch.inf)


def reference(q, k, v):
    return (causal(q.float(), k.float()).softmax(-1) @ v.float()).bfloat16()


def right_library(q, k, v):
    return scaled_dot_product_attention(q, k, v, is_causal=True)


def right_step_by_step(q, k, v):
    return causal(q, k).softmax(-1) @ v


def right_divides_last(q, k, v):
    scores = causal(q.float(), k.float())
    e = (scores - scores.amax(-1, keepdim=True)).exp()
    return (e.bfloat16().float() @ v.float() / e.sum(-1, keepdim=True)).bfloat16()


def fragile_no_maximum(q, k, v):
    e = causal(q.float(), k.float()).exp()
    return (e @ v.float() / e.sum(-1, keepdim=True)).bfloat16()


def fragile_masks_with_a_number(q, k, v):
    return (causal(q.float(), k.float()).clamp(min=-100).softmax(-1) @ v.float()).bfloat16()


def wrong_mask_is_off_by_one(q, k, v):
    return causal(q, k, ahead=1).softmax(-1) @ v


def wrong_in_one_head(q, k, v):
    """All lie in slice 1 along axis 0: out[1, :, :]"""
    return right_library(q, k, v[[0, 0, 2]])
