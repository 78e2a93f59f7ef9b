"""LayerNorm over the rows of a bfloat16 matrix, forward and backward.

The reference works in float32, and autograd gives its gradients.
"""

import torch
from torch.nn import functional


def inputs(rows: int, columns: int) -> dict[str, torch.Tensor]:
    """Each row has a mean and a spread of its own, so that no variant can take another row's."""
    x = torch.randn(rows, columns) * (0.5 + torch.rand(rows, 1)) + torch.randn(rows, 1)
    tensors = {"x": x, "weight": 0.5 + torch.rand(columns), "bias": torch.randn(columns)}
    return {name: tensor.bfloat16() for name, tensor in tensors.items()}


def reference(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> dict[str, torch.Tensor]:
    return {"out": functional.layer_norm(x.float(), weight.shape, weight.float(), bias.float()).bfloat16()}


def work(rows: int, columns: int) -> dict[str, int]:
    """Forward reads x and writes out. Backward reads x and out's gradient, and writes x's."""
    return {"bytes": 5 * 2 * rows * columns}
