"""A model's parameters and state: putting them back, varying the neutral ones, and holding two models' together."""

from collections.abc import Collection
from typing import Any

import torch

from kernelrank.checking.twists import HIGH, LOW

Kind = tuple[float, int]  # the one value of a tensor, and its length


def _kind(tensor: Any) -> Kind | None:
    value = float(tensor.detach().reshape(-1)[0]) if tensor.is_floating_point() and tensor.numel() else None
    return (value, tensor.numel()) if value is not None and value in (0, 1) and bool((tensor == value).all()) else None


def neutral(model: Any) -> dict[str, Kind]:
    return {name: kind for name, parameter in model.named_parameters() if (kind := _kind(parameter))}


def drawn(model: Any) -> list[Any]:
    """All but the neutral ones, which belong to the Rewinder."""
    return [parameter for parameter in model.parameters() if not _kind(parameter)]


def of_its_own(model: Any, reference: Any) -> list[str]:
    """The parameters that have the shape of one of the reference's, and the values of none."""
    found = []
    for name, own in model.named_parameters():
        alike = [each for each in reference.parameters() if each.shape == own.shape]
        named = [each for other, each in reference.named_parameters() if other == name and each.shape == own.shape]
        if alike and not any(torch.equal(each.to(own), own) for each in named or alike):
            found.append(name)
    return found


class Rewinder:
    """Puts back what a forward pass changes: running statistics, and a hidden state."""

    def __init__(self, model: Any) -> None:
        self._model, self._buffers = model, list(model.buffers())
        self._starts = [buffer.clone() for buffer in self._buffers]
        self._states = {name: value.clone() for name, value in vars(model).items() if isinstance(value, torch.Tensor)}
        self._varied: list[tuple[Any, float]] = []

    def __call__(self, kinds: Collection[Kind]) -> None:
        """Tensors of these kinds then get other values. Those go by kind, since solutions have other names."""
        for name, start in self._states.items():  # the first run may have moved it to the GPU
            self._states[name] = start.to(getattr(self._model, name).device)
            setattr(self._model, name, self._states[name].clone())
        for tensor, value in self._varied:
            tensor.fill_(value)
        if self._buffers:
            torch._foreach_copy_(self._buffers, self._starts)
        self._varied = []
        for tensor in (*self._model.parameters(), *self._buffers) if kinds else ():
            if (kind := _kind(tensor)) and kind in kinds:
                drawn = torch.rand(kind[1], generator=torch.Generator().manual_seed(int(kind[0])), device="cpu")
                tensor.detach().copy_((LOW + (HIGH - LOW) * drawn).reshape(tensor.shape))
                self._varied.append((tensor.detach(), kind[0]))
