"""torch.searchsorted for both ends, repeat_interleave for the positions, and two gathers."""

from types import SimpleNamespace

import torch
from kernels.sorted_map.in_torch import setup as setup
from kernels.sorted_map.in_torch import signed, unsigned


def run(state: SimpleNamespace, lows: torch.Tensor, highs: torch.Tensor) -> tuple[torch.Tensor, ...]:
    firsts = torch.searchsorted(state.keys, signed(lows))
    lengths = torch.searchsorted(state.keys, signed(highs), right=True) - firsts
    offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    total = int(offsets[-1])
    positions = (firsts - offsets[:-1]).int().repeat_interleave(lengths.int(), output_size=total)
    positions += torch.arange(total, dtype=torch.int32, device=lows.device)
    return (
        offsets,
        unsigned(state.keys.index_select(0, positions)),
        state.values.index_select(0, positions).view(torch.uint32),
    )
