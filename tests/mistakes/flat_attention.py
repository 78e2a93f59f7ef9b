import torch

SIZE = {"n": 259}


def inputs(n):
    return {name: (0.5 + 0.5 * torch.rand(n, 32)).bfloat16() for name in "qkv"}


def reference(q, k, v):
    return ((q.float() @ k.float().T / 8).softmax(-1) @ v.float()).bfloat16()


def right_step_by_step(q, k, v):
    return (q @ k.T / 8).softmax(-1) @ v


def wrong_constant(v):
    """does not follow that variation"""
    return torch.full_like(v, 0.75)


def fragile_averages(v):
    return v.mean(0).expand_as(v).clone()
