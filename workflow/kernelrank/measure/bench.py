"""Inside a worker: the current case, its workspaces, and the blame for what goes wrong."""

import contextlib
import importlib
import sys
import traceback
from collections.abc import Iterator

from kernelrank import sources
from kernelrank.config.model import Values, Variant
from kernelrank.errors import KernelrankError, VariantError
from kernelrank.measure import claims, torch_settings, usercode
from kernelrank.measure.device import device
from kernelrank.measure.problem import Case
from kernelrank.measure.programs import ProgramRunner
from kernelrank.measure.runners import KernelRunner, PythonRunner, Runner
from kernelrank.measure.task import OWN_STEP_LIMIT_S, Entry, Journal, Task
from kernelrank.measure.workspace import GUARD_BYTES, Workspace
from kernelrank.records import Failure


class ContextLostError(BaseException):
    """The GPU refuses all further work from this process."""


class Bench:
    def __init__(self, task: Task, journal: Journal, guard_bytes: int = GUARD_BYTES) -> None:
        self.task, self.study, self._journal, self._guard_bytes = task, task.study, journal, guard_bytes
        self.variants = [task.study.variants[name] for name in task.builds if task.alive(name)]
        self.gpu = any(variant.uses_cupy for variant in self.variants)
        self.case: Case | None = None
        self.size_name, self.size = "", Values()
        self._workspaces: dict[bool, Workspace] = {}
        self._step = Entry()
        self.own_step("starting CUDA")
        libraries = ["cupy"] * self.gpu + ["torch"] * any(map(_uses_torch, self.variants))
        for library in libraries:
            with contextlib.suppress(Exception):  # missing or broken: what needs it will say so
                importlib.import_module(library)
        if task.has_gpu:
            claims.wait_for_turn(claims.claimed_card(), alone=task.kind != "check")
        if self.gpu:
            device()
        torch_settings.defaults()

    def own_step(self, doing: str) -> None:
        self._journal.write(Entry(doing))

    def use(self, size_name: str, seed: int) -> None:
        """Draw inputs. Those of the same size go into the same buffers."""
        self.own_step(f"making inputs at size {size_name}")
        if size_name != self.size_name:
            self._workspaces.clear()
        self.size_name, self.size = size_name, (self.study.sizes | self.study.check_sizes)[size_name]
        if self.study.problem:
            self.case = Case(self.study.problem, self.size, seed, self.gpu)
            for gpu in {variant.uses_cupy for variant in self.variants if self.points(variant)}:
                if gpu in self._workspaces:
                    self._workspaces[gpu].load(self.case)
                else:
                    self._workspaces[gpu] = Workspace(self.case, gpu, self._guard_bytes)

    def points(self, variant: Variant) -> list[str]:
        """The points that have not failed and that run at the current size."""
        if self.size_name not in (*variant.sizes, *self.study.check_sizes):
            return []
        return self.task.alive_at(variant.name, self.size)

    def open(self, variant: Variant, label: str) -> Runner:
        values = self.size | variant.labelled_points[label]
        build, workspace = self.task.builds[variant.name].points[label], self._workspaces.get(variant.uses_cupy)
        if variant.program:
            return ProgramRunner(self.task, variant, label, self.size, workspace)
        assert workspace is not None
        if variant.kind == "cuda":
            return KernelRunner(variant, values, build.kernels, workspace)
        if variant.arrays == "torch" and not importlib.import_module("torch").cuda.is_available():
            raise VariantError("unavailable", "the installed torch has no CUDA support that works with this driver")
        return PythonRunner(variant, values, workspace)

    @contextlib.contextmanager
    def attempt(self, variant: Variant, label: str, doing: str = "") -> Iterator[None]:
        """Whatever the block raises is that point's failure, and so is a hang or a crash inside it."""
        where = f"at size {self.size_name}" if self.size else ""
        self._step = Entry(" ".join(filter(None, (doing, where))) or "running", variant.name, label, variant.timeout_s)
        self.beat()
        try:
            yield
        except KernelrankError:
            raise
        except (Exception, SystemExit) as error:
            traceback.print_exc(file=sys.stdout)
            status, message = usercode.explain(error)
            failure = Failure(status, message if status == "unavailable" else f"{self._step.doing}: {message}")
            self.task.fail(variant.name, label, failure)
            self._journal.write(Entry(variant=variant.name, point=label, failure=failure))
            if self.gpu and not device().is_healthy():
                raise ContextLostError from None
            self.own_step("mending the buffers")
            for workspace in self._workspaces.values():
                workspace.load(workspace.case)
        self.own_step("between variants")

    def beat(self, limited: bool = True) -> None:
        """Start the timeout anew, for one more run; or lift it, for kernelrank's own checking of a result."""
        step = self._step
        self._journal.write(Entry(step.doing, step.variant, step.point, step.limit_s if limited else OWN_STEP_LIMIT_S))

    def verify(self, runner: Runner) -> float | None:
        self.beat(limited=False)
        return runner.verify()


def _uses_torch(variant: Variant) -> bool:
    paths = sources.variant_files(variant) if variant.kind == "python" else []
    return "torch" in sources.imported_packages(paths) or (variant.kind == "python" and variant.arrays == "torch")
