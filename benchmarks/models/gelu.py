"""torch's fused operator in place of eight."""

import torch


def run(input: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.gelu(input, approximate="tanh")
