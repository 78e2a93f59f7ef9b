"""Sort only the batch. A fresh key's slot is its position in the map plus its rank among the fresh keys,
and an old entry moves up by the number of fresh keys before it.
"""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import collect as collect
from kernels.sorted_map.in_torch import overwrite
from kernels.sorted_map.in_torch import reset as reset
from kernels.sorted_map.in_torch import setup as setup


def run(state: SimpleNamespace, keys: torch.Tensor, values: torch.Tensor) -> None:
    keys, values, fresh, positions = overwrite(state, keys, values)
    is_past_the_end = keys > state.keys[-1]  # its position is that of the last entry
    fresh_slots = positions[fresh] + is_past_the_end + torch.arange(len(keys), device=keys.device)
    is_old = torch.ones(len(state.keys) + len(keys), dtype=torch.bool, device=keys.device)
    old_slots = is_old.index_fill_(0, fresh_slots, False).nonzero()[:, 0]

    def merged(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        return old.new_empty(len(is_old)).scatter_(0, old_slots, old).scatter_(0, fresh_slots, new)

    state.keys, state.values = merged(state.keys, keys), merged(state.values, values)
