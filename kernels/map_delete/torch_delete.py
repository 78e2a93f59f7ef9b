"""torch.searchsorted, then one mask for both arrays. Missing keys mark a spare slot, which saves a wait for the GPU."""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import collect as collect
from kernels.sorted_map.in_torch import locate, signed
from kernels.sorted_map.in_torch import reset as reset
from kernels.sorted_map.in_torch import setup as setup


def run(state: SimpleNamespace, keys: torch.Tensor) -> None:
    positions, found = locate(state, signed(keys))
    stays = torch.ones(len(state.keys) + 1, dtype=torch.bool, device=keys.device)
    stays.index_fill_(0, torch.where(found, positions, len(state.keys)).long(), False)
    kept = stays[:-1].nonzero()[:, 0]
    state.keys, state.values = state.keys[kept], state.values[kept]
