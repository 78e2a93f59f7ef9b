"""cuBLAS through torch, held to sums in float32 like the others."""

import torch

torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def run(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    torch.mm(a, b.T, out=c)
