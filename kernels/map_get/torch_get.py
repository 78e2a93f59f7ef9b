"""torch.searchsorted, two gathers and a mask."""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import locate, signed
from kernels.sorted_map.in_torch import setup as setup


def run(state: SimpleNamespace, keys: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    positions, found = locate(state, signed(keys))
    return state.values.index_select(0, positions).mul_(found).view(torch.uint32), found
