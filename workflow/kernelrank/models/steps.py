"""A model's step outside the engine, on one draw of its inputs."""

import functools
from collections.abc import Callable
from typing import TypeVar

import torch

from kernelrank.checking.in_torch import TorchCaller
from kernelrank.config.model import Subject
from kernelrank.config.variant import Dialect
from kernelrank.device import devices
from kernelrank.dispatch.calling import duplicate
from kernelrank.formats.measurements import Values
from kernelrank.models import model, problems
from kernelrank.models.model import Named
from kernelrank.support import files, nesting, usercode
from kernelrank.support.errors import UnfitError

Result = TypeVar("Result")
OWN_BACKWARD = "A step must not call backward(). Let it return its loss, and set `gradients: [parameters]`."


class Prepared:
    def __init__(self, subject: Subject, size: Values, seed: int) -> None:
        self._size, self._trained = size, subject.trained
        device = devices.named("cuda" if torch.cuda.is_available() else "cpu")
        caller: TorchCaller = problems.caller(
            subject.model, size, seed, device, Dialect(in_torch=True, model=subject.model)
        )
        self.model, self.device = model.loaded(subject.model, size, caller.torch_device), caller.torch_device
        tensors: Named = {}
        outlines = {name: model.outlined(name, value, tensors) for name, value in caller.call("inputs", {}, {}).items()}
        moved = {name: each.to(self.device) for name, each in tensors.items()}
        self._inputs = {name: nesting.filled(outline, moved) for name, outline in outlines.items()}

    def ready(self) -> Callable[[], object]:
        """One step from the start."""
        self.model.restore()
        inputs = duplicate(self._inputs, model.tensors_in(self._inputs))
        return functools.partial(self.model.outputs, self.model.stepper(self._size), inputs, self._trained, ())

    def wait(self) -> None:
        if self.device.type != "cpu":
            torch.cuda.synchronize()


def at_size(subject: Subject, name: str, seed: int, use: Callable[[Prepared], Result]) -> Result:
    """Its inputs are let go before those of the next size are made."""
    try:
        return use(Prepared(subject, subject.sizes[name], seed))
    except Exception as error:
        if usercode.is_out_of_memory(error):
            raise UnfitError(usercode.explain(error)[1], name) from None
        if isinstance(error, RuntimeError) and "grad" in str(error) and ".backward(" in files.read_text(subject.model):
            raise RuntimeError(f"{str(error).partition('. ')[0]}. {OWN_BACKWARD}") from None
        raise
