"""A problem in a public format, through that format's adapter."""

from typing import Any

from kernelrank import suites
from kernelrank.checking.callers import Arrays
from kernelrank.checking.in_torch import TorchCaller
from kernelrank.checking.tensors import Tensor, adopt
from kernelrank.config.variant import Dialect
from kernelrank.device.base import Device
from kernelrank.formats.measurements import Values


class ForeignCaller(TorchCaller):
    def __init__(self, problem: str, size: Values, seed: int, device: Device, dialect: Dialect) -> None:
        super().__init__(None, size, seed, device, dialect)
        self.module = self._adapter = suites.adapted(problem, dialect, size, self.torch_device.type)
        self.weights = self._adapter.weights

    def has(self, name: str) -> bool:
        return name in ("check", "outputs")

    @property
    def by_element(self) -> bool:
        return self._adapter.has_one_answer

    def present(self, name: str, tensor: Tensor, copied: bool) -> Any:
        """A check that is our own code changes nothing, and these tensors are often several gigabytes."""
        return super().present(name, tensor, copied and (name != "check" or self._adapter.lends_inputs))

    def call(self, name: str, arrays: Arrays, others: dict[str, Any], copied: bool = False) -> Any:
        if name == "inputs" and not self._adapter.draws_anywhere:
            self.seeded(self.torch_device)
            return self._adapter.inputs(self.seed)
        return super().call(name, arrays, others, copied)

    def invoke(self, name: str, names: dict[str, Any]) -> Any:
        if name == "inputs":
            return self._adapter.inputs(self.seed)
        if name == "outputs":
            return {output: {"start": "zero"} for output in self._adapter.zeroed}
        if name == "check":
            return self._adapter.objection(names.pop("got"), names.pop("expected"), names)
        expected = self._adapter.expected(names)
        self.authority = "the amended " * self._adapter.amended + suites.TITLES[self.dialect.format]
        return expected

    def neutral_parameters(self) -> dict[str, tuple[float, int]]:
        return self._adapter.neutral_parameters()

    def note_changes(self, inputs: Arrays, copies: dict[str, Any]) -> None:
        changed = [
            name
            for name, tensor in inputs.items()
            if self._adapter.lends_inputs or not adopt(copies[name]).to(tensor.device).same_bytes(tensor)
        ]
        self.writable = tuple(dict.fromkeys([*self.writable, *changed]))
