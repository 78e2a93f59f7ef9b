"""The reference of a problem.py in torch, as a variant."""

import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import torch

from kernelrank.checking.runner import RunContext
from kernelrank.kinds.python.runner import PythonRunner
from kernelrank.kinds.solution import SolutionVariant
from kernelrank.suites.adapter import compiled_if
from kernelrank.support import dtypes, usercode


class ReferenceRunner(PythonRunner):
    variant: SolutionVariant

    def load(self) -> Any:
        """A reference may be wider than outputs() declares. The cast is part of what is compiled."""
        reference = usercode.load(self.variant.problem).reference
        wanted = {
            name: getattr(torch, dtypes.torch_name(copy.tensor.dtype))
            for name, copy in self.workspace.snapshots.items()
        }

        def cast(**named: Any) -> dict[str, Any]:
            result = reference(**named)
            outputs = result if isinstance(result, Mapping) else {"out": result}
            return {name: each.to(wanted[name]) if torch.is_tensor(each) else each for name, each in outputs.items()}

        call = compiled_if(self.variant.compiled, cast)
        return SimpleNamespace(run=functools.wraps(reference)(lambda **named: call(**named)))

    def names(self, given: RunContext) -> dict[str, Any]:
        return {"xp": torch, "device": torch.device(self.device.name)} | super().names(given)
