"""PyTorch's own LayerNorm. Its backward pass reads x and the gradient twice: for dx, and for dweight and dbias."""

import torch


def run(x, weight, bias):
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias)
