"""out = a * x + y in Helion, which tunes between two configs."""

import helion
import helion.language as hl
import torch


@helion.kernel(configs=[helion.Config(block_sizes=[512]), helion.Config(block_sizes=[2048])])
def saxpy(a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        out[tile] = a * x[tile] + y[tile]
    return out


def run(a, x, y):
    return saxpy(a, x, y)
