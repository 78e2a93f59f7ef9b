"""Calling a solution as its format's own harness would."""

from pathlib import Path

from kernelrank import suites
from kernelrank.kinds.python import arrays, torch_settings
from kernelrank.kinds.solution import SOURCES_VARIABLE, SolutionVariant
from kernelrank.measure.checking import returned
from kernelrank.measure.runner import InProcessRunner, Runner, Setting
from kernelrank.support.errors import VariantError


class SolutionRunner(InProcessRunner):
    def __init__(self, variant: SolutionVariant, setting: Setting) -> None:
        super().__init__(variant, setting)
        self._torch = arrays.of("torch", self.workspace.gpu)
        self._settings = torch_settings.of(variant.solution or variant.name)
        self._settings.apply()
        device = "cuda" if self.workspace.gpu else "cpu"
        self._adapter = suites.adapted(variant.problem, variant.dialect, setting.values, device)
        folder = Path(setting.build.environment[SOURCES_VARIABLE])
        self._callee = self._adapter.callee(variant.solution, folder, variant.compiled)
        self._fills = bool(variant.dialect.workloads)  # only these formats hand over the outputs
        self.following(setting)

    def following(self, setting: Setting) -> Runner:
        assert setting.workspace is not None
        self.workspace = setting.workspace
        buffers = {name: self.workspace.buffers[name] for name in self.asked_for()}
        self._names = self.workspace.case.scalars | {
            name: self._torch.array(each.tensor, False) for name, each in buffers.items()
        }
        self._outputs = {spec.name for spec in self.workspace.case.outputs}
        self._call = self._adapter.bind(self._callee, self._names)
        return self

    def asked_for(self) -> set[str]:
        return set(self.workspace.buffers if self._fills else self.workspace.case.inputs)

    def restore(self) -> None:
        self.returned = None
        self._settings.apply()
        self.workspace.restore()
        self._call = self._adapter.bind(self._callee, self._names)

    def run(self) -> None:
        self.returned = self._call()
        if self.returned and self.returned.keys() != self._outputs:
            raise VariantError(
                "wrong", f"it returns {len(self.returned)} tensors, and the reference {len(self._outputs)}"
            )
        if self.copies_result:
            self.returned = returned.finished(self.returned, self.workspace)
