"""The model under torch.compile, in a given mode. Each part is compiled by itself, so the layers share their code."""

import copy
import functools

import torch
from kernels.llama.model import Llama
from torch import Tensor


def setup(model: Llama, MODE: str) -> Llama:
    """A copy with the same weights."""
    twin = copy.deepcopy(model, {id(each): each for each in (*model.parameters(), *model.buffers())})
    compiled = functools.partial(torch.compile, mode=MODE, dynamic=False, fullgraph=True)
    twin.layers = torch.nn.ModuleList(map(compiled, twin.layers))
    twin.norm, twin.head, twin.sample = map(compiled, (twin.norm, twin.head, twin.sample))
    return twin


def run(
    state: Llama, tokens: Tensor, keys: list[Tensor], values: list[Tensor], position: int, temperature: float
) -> tuple[Tensor, Tensor]:
    return state(tokens, keys, values, position, temperature)
