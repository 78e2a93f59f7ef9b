"""torch.softmax under torch.compile, specialised for each shape."""

import torch


@torch.compile(dynamic=False, fullgraph=True)
def softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, dim=1)


def run(x: torch.Tensor) -> torch.Tensor:
    return softmax(x)
