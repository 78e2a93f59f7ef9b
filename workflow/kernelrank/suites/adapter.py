"""What the checks and the runner need of a problem in a public format, at one size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from kernelrank.config.variant import Dialect
from kernelrank.formats.measurements import Values
from kernelrank.support.errors import VariantError

Named = dict[str, Any]
# Takes inputs and outputs by name, outside the clock, and gives the call that is timed. That returns outputs by name.
Callee = Callable[[Named], Callable[[], Named]]
# For inputs that every process must draw alike.
SAME_SEED = 42
# Bounds the temporaries of a comparison, in elements.
CHUNK = 1 << 26


class Adapter(ABC):
    has_one_answer = True
    draws_anywhere = True  # its inputs name no device, and so can be drawn on the GPU
    lends_inputs = False  # the format lets a solution overwrite any input
    zeroed: Sequence[str] = ()  # the outputs that a solution finds full of zeros
    optional: Sequence[str] = ()  # the outputs that a solution need not return
    amended = False  # the format's evaluator would fail right solutions here, so we depart from it

    def __init__(self, problem: str, dialect: Dialect, size: Values, device: str) -> None:
        self.problem, self.dialect, self.size, self.device = problem, dialect, size, device
        self._callees: dict[tuple[str | None, bool], Callee] = {}

    @abstractmethod
    def inputs(self, seed: int) -> Named: ...

    @abstractmethod
    def reference(self, compiled: bool) -> Callee: ...

    @abstractmethod
    def solution(self, path: str, folder: Path) -> Callee:
        """`folder` has the files that the solution holds as text."""

    @abstractmethod
    def objection(self, got: Named, expected: Named, inputs: Named) -> str | None:
        """What the format's own check has against these outputs."""

    def takes(self, returned: Named, inputs: Named) -> bool:
        """Whether the format takes outputs of these dtypes and shapes, which are not those expected."""
        return False

    def callee(self, solution: str | None = None, folder: Path = Path(), compiled: bool = False) -> Callee:
        if (solution, compiled) not in self._callees:
            made = self.solution(solution, folder) if solution else self.reference(compiled)
            self._callees[solution, compiled] = made
        return self._callees[solution, compiled]

    def neutral_parameters(self) -> dict[str, tuple[float, int]]:
        return {}

    def weights(self) -> list[Any]:
        """Those of the reference that are no inputs."""
        return []

    def suspicions(self, solution: str) -> list[str]:
        """What is known about a solution that would explain a wrong result."""
        return []

    def expected(self, inputs: Named) -> Named:
        return self.callee()(inputs)()


def compiled_if(wanted: bool, function: Any) -> Any:
    return torch.compile(function) if wanted else function


def copies(inputs: Named) -> Named:
    return {name: value.clone() if isinstance(value, torch.Tensor) else value for name, value in inputs.items()}


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(item)
    elif value is not None:
        yield value


def numbered(result: Any) -> Named:
    """For the formats that give outputs no names: out, out2, out3."""
    named = {f"out{number}" if number > 1 else "out": leaf for number, leaf in enumerate(leaves(result), 1)}
    if not named:
        raise VariantError("wrong", "it returns no tensor")
    return named


def in_chunks(got: Any, expected: Any) -> Iterator[tuple[Any, Any]]:
    return zip(got.reshape(-1).split(CHUNK), expected.reshape(-1).split(CHUNK), strict=True)
