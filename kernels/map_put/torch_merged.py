"""Sort only the batch. A fresh key's slot is its position in the map plus its rank among the fresh keys,
and an old entry moves up by the number of fresh keys before it.
"""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import collect as collect
from kernels.sorted_map.in_torch import reset as reset
from kernels.sorted_map.in_torch import setup as setup
from kernels.sorted_map.in_torch import signed


def run(state: SimpleNamespace, keys: torch.Tensor, values: torch.Tensor) -> None:
    keys, order = signed(keys).sort(stable=True)
    values, entries = values.view(torch.int32)[order], len(state.keys)
    wins = torch.ones_like(keys, dtype=torch.bool)
    wins[:-1] = keys[1:] != keys[:-1]
    positions = torch.searchsorted(state.keys, keys)
    found = state.keys[positions.clamp(max=entries - 1)] == keys
    present, fresh = (wins & found).nonzero()[:, 0], (wins & ~found).nonzero()[:, 0]
    state.values[positions[present]] = values[present]
    positions = positions[fresh]
    fresh_slots = positions + torch.arange(len(fresh), device=keys.device)
    is_old = torch.ones(entries + len(fresh), dtype=torch.bool, device=keys.device).index_fill_(0, fresh_slots, False)
    old_slots = is_old.nonzero()[:, 0]

    def merged(old: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        return old.new_empty(len(is_old)).scatter_(0, old_slots, old).scatter_(0, fresh_slots, batch[fresh])

    state.keys, state.values = merged(state.keys, keys), merged(state.values, values)
