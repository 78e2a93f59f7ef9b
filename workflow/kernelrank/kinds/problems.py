"""Drawing a case of a problem, however that is written."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from kernelrank.checking.callers import Caller
from kernelrank.checking.problem import Case
from kernelrank.config.variant import Dialect
from kernelrank.device.base import Device
from kernelrank.device.devices import HOST
from kernelrank.formats.measurements import Values
from kernelrank.support import usercode

NUMPY = Dialect()


def draw(
    problem: str | ModuleType,
    size: Values,
    seed: int,
    device: Device = HOST,
    given: Mapping[str, Any] | None = None,
    dialect: Dialect = NUMPY,
) -> Case:
    def load() -> Caller:
        if not (dialect.in_torch and isinstance(problem, str)):
            return Caller(usercode.load(problem) if isinstance(problem, str) else problem, size, seed, device)
        from kernelrank.checking.in_torch import TorchCaller
        from kernelrank.suites.caller import ForeignCaller

        if dialect.model:
            from kernelrank.models.problems import caller

            return caller(problem, size, seed, device, dialect)
        if dialect.format:
            return ForeignCaller(problem, size, seed, device, dialect)
        return TorchCaller(usercode.load(problem), size, seed, device, dialect)

    return Case(problem if isinstance(problem, str) else problem.__name__, load, size, given or {})
