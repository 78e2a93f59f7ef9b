"""A sorted map as two tensors, for the torch baselines.

torch cannot sort or search uint32, so keys are held as int32 with the top bit flipped, which keeps their order.
"""

from types import SimpleNamespace

import torch

TOP_BIT = -(2**31)


def signed(keys: torch.Tensor) -> torch.Tensor:
    return keys.view(torch.int32) ^ TOP_BIT


def unsigned(keys: torch.Tensor) -> torch.Tensor:
    return (keys ^ TOP_BIT).view(torch.uint32)


def locate(state: SimpleNamespace, keys: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A valid position for each signed key, and whether the key is there."""
    positions = torch.searchsorted(state.keys, keys, out_int32=True).clamp_(max=len(state.keys) - 1)
    return positions, state.keys.index_select(0, positions) == keys


def overwrite(state: SimpleNamespace, keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Put the pairs whose keys are present.

    Gives the fresh keys in order, their values, their places in the sorted batch, and the whole batch's positions.
    """
    keys, order = signed(keys).sort(stable=True)
    values = values.view(torch.int32)[order]
    wins = torch.ones_like(keys, dtype=torch.bool)
    wins[:-1] = keys[1:] != keys[:-1]
    positions, found = locate(state, keys)
    present, fresh = (wins & found).nonzero()[:, 0], (wins & ~found).nonzero()[:, 0]
    state.values[positions[present]] = values[present]
    return keys[fresh], values[fresh], fresh, positions


def setup(map_keys: torch.Tensor, map_values: torch.Tensor) -> SimpleNamespace:
    return SimpleNamespace(keys=signed(map_keys), values=map_values.view(torch.int32).clone())


def reset(state: SimpleNamespace, map_keys: torch.Tensor, map_values: torch.Tensor) -> None:
    vars(state).update(vars(setup(map_keys, map_values)))


def collect(state: SimpleNamespace) -> tuple[torch.Tensor, torch.Tensor]:
    return unsigned(state.keys), state.values.view(torch.uint32)
