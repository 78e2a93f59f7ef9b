"""The measuring core's state: the current case, its workspaces, and the blame for what goes wrong."""

import contextlib
import importlib
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Values
from kernelrank.measure import usercode
from kernelrank.measure.checking.problem import Case
from kernelrank.measure.checking.workspace import GUARD_BYTES, Workspace
from kernelrank.measure.gpu.device import device
from kernelrank.measure.runner import Runner, Setting
from kernelrank.measure.worker.task import OWN_STEP_LIMIT_S, Entry, Journal, Task
from kernelrank.support.errors import KernelrankError
from kernelrank.support.files import slug


class ContextLostError(BaseException):
    """The GPU refuses all further work from this process."""


def import_libraries(variants: Sequence[Variant]) -> None:
    """The slow part of a start. It needs neither the card's lock nor a context, and makes none."""
    wanted = {name for variant in variants if variant.uses_buffers for name in variant.packages()}
    wanted |= {"cupy" for variant in variants if variant.uses_cupy}
    for library in (name for name in ("cupy", "torch") if name in wanted):
        with contextlib.suppress(Exception):  # missing or broken: what needs it will say so
            importlib.import_module(library)


class Bench:
    """`use` prepares a size, `checking.points.check_point` evaluates a point, `timing.sizes.time_size` times them."""

    def __init__(self, task: Task, journal: Journal | None = None, guard_bytes: int = GUARD_BYTES) -> None:
        self.task, self.study, self._guard_bytes = task, task.study, guard_bytes
        self._journal = journal or Journal(Path(os.devnull))
        self.variants = task.variants
        self.gpu = any(variant.uses_cupy for variant in self.variants)
        self.case: Case | None = None
        self.size_name, self.size = "", Values()
        self._workspaces: dict[bool, Workspace] = {}
        self._step = Entry()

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
        values, build = self.size | variant.labelled_points[label], self.task.builds[variant.name].points[label]
        folder = Path(self.task.folder, slug(f"{variant.name} {label}".strip()))
        runner: Runner = variant.open(Setting(values, build, self._workspaces.get(variant.uses_cupy), folder))
        return runner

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
