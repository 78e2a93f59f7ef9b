"""torch.nn.functional.embedding."""

import torch


def run(indices: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.embedding(indices, table)
