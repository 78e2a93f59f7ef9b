"""Sort the queries, so that neighbouring searches share their path, and scatter the answers back."""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import locate, signed
from kernels.sorted_map.in_torch import setup as setup


def run(state: SimpleNamespace, keys: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    keys, places = signed(keys).sort()
    positions, found = locate(state, keys)
    values = state.values.index_select(0, positions).mul_(found)
    values, found = (torch.empty_like(answers).scatter_(0, places, answers) for answers in (values, found))
    return values.view(torch.uint32), found
