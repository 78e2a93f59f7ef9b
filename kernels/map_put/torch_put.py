"""Sort the batch, overwrite the keys that searchsorted finds, append the others, and sort the map again."""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import collect as collect
from kernels.sorted_map.in_torch import locate, signed
from kernels.sorted_map.in_torch import reset as reset
from kernels.sorted_map.in_torch import setup as setup


def run(state: SimpleNamespace, keys: torch.Tensor, values: torch.Tensor) -> None:
    keys, order = signed(keys).sort(stable=True)
    values = values.view(torch.int32)[order]
    wins = torch.ones_like(keys, dtype=torch.bool)
    wins[:-1] = keys[1:] != keys[:-1]
    positions, found = locate(state, keys)
    present, fresh = (wins & found).nonzero()[:, 0], (wins & ~found).nonzero()[:, 0]
    state.values[positions[present]] = values[present]
    state.keys, order = torch.cat([state.keys, keys[fresh]]).sort()
    state.values = torch.cat([state.values, values[fresh]])[order]
