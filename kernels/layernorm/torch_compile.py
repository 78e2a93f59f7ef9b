"""PyTorch's LayerNorm under torch.compile, which generates Triton kernels for each size."""

import torch


@torch.compile(dynamic=False)
def layer_norm(x, weight, bias):
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias)


def run(x, weight, bias):
    return layer_norm(x, weight, bias)
