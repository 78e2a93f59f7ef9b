import torch

SIZE = {"batch": 2, "heads": 16, "tokens": 2048}


def inputs(batch, heads, tokens):
    return {name: torch.randn(batch, heads, tokens, 128).bfloat16() for name in "qkv"}


def attend(q, k, v, ahead=0, dropped=()):
    hidden = q.new_ones(q.shape[2], q.shape[2]).triu(1 + ahead).bool()
    hidden[:, list(dropped)] = True
    return (q @ k.mT * 128**-0.5).masked_fill(hidden, -torch.inf).softmax(-1) @ v


def reference(q, k, v):
    return attend(q.float(), k.float(), v.float()).bfloat16()


def right_library(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def right_step_by_step(q, k, v):
    return attend(q, k, v)


def wrong_mask_is_off_by_one(q, k, v):
    return attend(q, k, v, ahead=1)


def wrong_drops_a_token(q, k, v):
    return attend(q, k, v, dropped=[1500])
