"""Sort the batch, overwrite the keys that searchsorted finds, append the others, and sort the map again."""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import collect as collect
from kernels.sorted_map.in_torch import overwrite
from kernels.sorted_map.in_torch import reset as reset
from kernels.sorted_map.in_torch import setup as setup


def run(state: SimpleNamespace, keys: torch.Tensor, values: torch.Tensor) -> None:
    keys, values, *_ = overwrite(state, keys, values)
    state.keys, order = torch.cat([state.keys, keys]).sort()
    state.values = torch.cat([state.values, values])[order]
