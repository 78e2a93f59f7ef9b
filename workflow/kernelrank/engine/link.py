"""The caller's side of a session: it outlives the session's process, and turns that one's death into a failure."""

import contextlib
import signal
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Concatenate, ParamSpec, TypeVar

from kernelrank.engine import session
from kernelrank.engine.bench import ContextLostError
from kernelrank.engine.faults import Blame, may_be_crowding
from kernelrank.engine.session import Session
from kernelrank.engine.task import Cramped, Failed, Refused, Step, Task, Uncaptured, Unfit
from kernelrank.engine.worker import OWN_STEP_LIMIT_S, EndedError, ForkedWorker, RedoError, Worker
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import BROKEN_PROBLEM
from kernelrank.store.accesses import Accesses
from kernelrank.support.errors import KernelrankError, MachineError, ProblemError

T = TypeVar("T")
P = ParamSpec("P")
# A step is done again for as long as each try finds a failure, and so many times without.
MAX_IDLE_TRIES = 2
# For its variants to end, after which a session is killed.
CLOSING_S = 10.0


class CrowdedError(Exception):
    """Memory or time ran out on a card that other jobs share. That counts only with the card to itself."""


class Link:
    """To a session in this very process."""

    def __init__(self, problem: ModuleType) -> None:
        self._session, self._problem = Session(), problem

    def run(
        self, method: Callable[Concatenate[Session, Task, P], T], task: Task, *arguments: P.args, **_: P.kwargs
    ) -> T | None:
        """None if the size is lost, or the problem has failed and with it every variant."""
        task.problem = self._problem
        return method(self._session, task, *arguments, **_)

    def take_accesses(self, name: str) -> Accesses | None:
        """All that this variant and the problem have read. None if that has not grown since the last call."""
        return None

    def of_variant(self, name: str) -> Accesses:
        return Accesses()

    def forget(self, name: str) -> None:
        return

    def close(self) -> None:
        return


class Attendant:
    """Follows what a worker tells of a task, and holds it to each step's time limit."""

    def __init__(self, worker: Worker, task: Task, patience: float = 1.0) -> None:
        self._worker, self._task, self._patience, self.step = worker, task, patience, Step("starting")
        self.losses: list[Failed | Unfit | Cramped] = []
        self.accesses: list[tuple[str, Accesses]] = []
        worker.limit_s = OWN_STEP_LIMIT_S * patience

    def __call__(self, news: Any) -> None:
        if isinstance(news, Step):
            self.step, self._worker.limit_s = news, news.limit_s * self._patience
        elif isinstance(news, list):
            self.accesses += news
        else:
            self.losses += [] if isinstance(news, Refused | Uncaptured) else [news]
            self._task.note(news)

    def blame(self, ended: EndedError) -> bool:
        """Returns whether the step has someone to blame: a variant that was running, or a harder case."""
        step = self.step
        if step.risk:
            self(step.risk)
        if step.variant is not None:
            late = Failure("timed_out", f"{step.doing}: did not finish in {step.limit_s:g} s. See `timeout:`.")
            dead = Failure("crashed", f"{step.doing}: the process {ended.finished.describe()}")
            failure = late if ended.finished.code is None else dead
            self(Failed(step.variant, step.point, failure, step.doing if step.is_harder else None))
        return bool(step.risk) or step.variant is not None


class RemoteLink(Link):
    def __init__(self, server: str, log: Path, is_crowded: bool, outlives_problem: bool) -> None:
        self.server, self._log, self._is_crowded = server, log, is_crowded
        self._outlives_problem = outlives_problem
        self._worker: ForkedWorker | None = None
        self.shared = Accesses()  # of the session's own process, on which every variant depends
        self._own: dict[str, Accesses] = defaultdict(Accesses)
        self._taken: set[str] = set()

    def run(
        self, method: Callable[Concatenate[Session, Task, P], T], task: Task, *arguments: P.args, **_: P.kwargs
    ) -> T | None:
        idle = 0
        while idle <= MAX_IDLE_TRIES:
            before, sizes_lost, blame = task.losses, sum(map(len, task.unfit.values())), Blame(self._log)
            try:
                return self._try(method, task, arguments, blame)
            except RedoError as error:
                if isinstance(error, ContextLostError):
                    self.close()
                if sum(map(len, task.unfit.values())) > sizes_lost:
                    return None
            except KernelrankError as error:
                self.close()
                is_problems = isinstance(error, ProblemError) or task.study.dialect.format
                if isinstance(error, MachineError) or not (is_problems and self._outlives_problem):
                    raise
                blame.require_own(task.study.name, str(error), self.shared.killed_itself)
                for name in task.builds:
                    for label in task.alive(name):
                        task.fail(name, label, Failure("not_measured", f"{BROKEN_PROBLEM} {error}"))
                return None
            idle += task.losses == before
        raise KernelrankError(f"{task.study.name}: measuring gets no further. Its log is {self._log}.")

    def _try(self, method: Callable[..., T], task: Task, arguments: tuple[Any, ...], blame: Blame) -> T:
        if not (self._worker and self._worker.alive):
            self._worker = ForkedWorker(self.server, self._log, followed=True)
        attendant = Attendant(self._worker, task)
        try:
            result: T = self._worker.call(session.carry_out, method, task, *arguments, listener=attendant)
            return result
        except EndedError as ended:
            self._gather(attendant)
            if not attendant.blame(ended):
                self._blame_problem(task, attendant, ended, blame)
            raise ContextLostError from None
        finally:
            self._gather(attendant)
            self._require_own(task, attendant.losses, blame)

    def _blame_problem(self, task: Task, attendant: Attendant, ended: EndedError, blame: Blame) -> None:
        step, said = attendant.step, f"{attendant.step.doing}, the process {ended.finished.describe()}"
        blame.require_own(task.study.name, said, self.shared.killed_itself)
        if step.drawing is None:
            raise KernelrankError(f"{task.study.name}: {said}\nIts log is {self._log}.")
        if ended.finished.code != -signal.SIGKILL:
            raise ProblemError(f"{task.study.problem}: {said}")
        attendant(Unfit(step.drawing, "the process was killed, as Linux does when the host runs out of memory"))

    def _require_own(self, task: Task, losses: list[Failed | Unfit | Cramped], blame: Blame) -> None:
        failed = [loss for loss in losses if isinstance(loss, Failed)]
        for loss in failed:
            killed_itself = self._own[loss.variant].killed_itself or self.shared.killed_itself
            blame.require_own(f"{task.study.name}/{loss.variant}", loss.failure.message, killed_itself)
        if self._is_crowded and (len(failed) < len(losses) or any(may_be_crowding(loss.failure) for loss in failed)):
            raise CrowdedError

    def _gather(self, attendant: Attendant) -> None:
        if self._worker and self.shared.update(self._worker.accesses()):
            self._taken.clear()
        self._taken -= {name for name, seen in attendant.accesses if self._own[name].update(seen)}
        attendant.accesses.clear()

    def take_accesses(self, name: str) -> Accesses | None:
        if name in self._taken:
            return None
        self._taken.add(name)
        seen = Accesses()
        seen.update(self.shared)
        seen.update(self._own[name])
        return seen

    def of_variant(self, name: str) -> Accesses:
        return self._own[name]

    def forget(self, name: str) -> None:
        self._own.pop(name, None)
        self._taken.discard(name)

    def close(self) -> None:
        """Returns once its memory is free, and its variants' too."""
        if self._worker and self._worker.alive:
            self._worker.limit_s = CLOSING_S
            with contextlib.suppress(EndedError, KernelrankError):
                self._worker.call(session.close)
            self._worker.close()
