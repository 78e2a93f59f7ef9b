"""torch.nn.functional.embedding under torch.compile, specialised for each shape."""

import torch


@torch.compile(dynamic=False, fullgraph=True)
def embedding(indices: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.embedding(indices, table)


def run(indices: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return embedding(indices, table)
