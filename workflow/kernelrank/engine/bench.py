"""One size of a study: its cases, its workspaces, and the blame for what goes wrong at it."""

import contextlib
import dataclasses
import os
import random
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelrank.checking import verifying
from kernelrank.checking.diagnosis import WrongError
from kernelrank.checking.harder import HarderCase
from kernelrank.checking.memory import Block
from kernelrank.checking.problem import CHECK_SEEDS, TIMING_SEED, Case
from kernelrank.checking.runner import RunContext
from kernelrank.checking.twists import Twist
from kernelrank.checking.workspace import GUARD_BYTES, Workspace
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.device import devices
from kernelrank.engine import worker
from kernelrank.engine.faults import is_machines
from kernelrank.engine.player import Player
from kernelrank.engine.pool import ProcessPool
from kernelrank.engine.task import Cramped, Failed, Placement, Refused, Step, Task, Uncaptured, Unfit
from kernelrank.engine.worker import OWN_STEP_LIMIT_S, RedoError
from kernelrank.formats.builds import Failure
from kernelrank.kinds import problems
from kernelrank.store import layout
from kernelrank.store.points import PointStore
from kernelrank.support import usercode
from kernelrank.support.errors import KernelrankError, NoRoomError
from kernelrank.support.files import slug
from kernelrank.timing.steady import Room

# These go by a kernel's own text, and would serve old code after an edit of what that includes or calls.
CACHES_OF_ONE_STORE = ("CUPY_CACHE_DIR", "NUMBA_CACHE_DIR")


class ContextLostError(RedoError):
    """The device refuses all further work from this process."""


@contextlib.contextmanager
def own_memory() -> Iterator[None]:
    """What kernelrank itself cannot allocate is no variant's fault."""
    try:
        yield
    except KernelrankError:
        raise
    except Exception as error:
        if not usercode.is_out_of_memory(error):
            raise
        raise NoRoomError(usercode.explain(error)[1]) from None


class Bench:
    def __init__(self, task: Task, size: str, pool: ProcessPool | None = None, guard_bytes: int = GUARD_BYTES) -> None:
        """With no `pool`, every variant runs in this process."""
        self.task, self.size_name, self.pool, self._guard_bytes = task, size, pool, guard_bytes
        self.size = (task.study.sizes | task.study.check_sizes)[size]
        self.device = devices.named(task.device)
        self.case: Case | None = None
        self.drawn: dict[int, Case] = {}  # by seed
        self.unseen: dict[frozenset[str], Case | None] = {}  # drawn ahead, by the inputs that they keep
        self.other: dict[frozenset[str], Case | None] = {}  # for checking graphs, by the inputs that they keep
        self.room: Room | None = None  # for the graphs, once one of several calls is wanted
        self.has_graphs = False  # which can be given up, with the variants' processes, if memory runs out
        self.twists: list[Twist] | None = None
        self.harder: dict[str, HarderCase | None] = {}  # by the words of its twist
        self._workspaces: dict[str, Workspace] = {}  # by device
        self._step = self._told = Step()
        self._has_run: set[str] = set()  # the variants of which a point has got through an attempt

    @property
    def study(self) -> Study:
        return self.task.study

    @property
    def blocks(self) -> list[Block]:
        own = [block for space in self._workspaces.values() for each in space.blocks.values() for block in each]
        return [*own, self.room.block] if self.room and self.room.block else own

    def clear(self) -> None:
        """Let go of its memory, even if something still refers to this object."""
        self.case, self.drawn, self.unseen, self._workspaces = None, {}, {}, {}
        self.twists, self.harder, self.other, self.room = None, {}, {}, None

    def store(self, variant: Variant) -> PointStore:
        """What is known of its points. Times that are added to it last only if the task keeps them."""
        store = PointStore(self.task.placements.get(variant.name, Placement()).store)
        store.folder = store.folder if self.task.keeps_times else None
        return store

    def calls(self, variant: Variant) -> int:
        """How often its process has named a file."""
        return self.pool.process(self.task, variant).worker.calls() if self.pool and self.hosted(variant) else 0

    def hosted(self, variant: Variant) -> bool:
        return bool(self.pool and self.pool.hosts(variant))

    def tell(self, step: Step) -> None:
        worker.tell(None if step == self._told else step)
        self._told = step

    def lose(self, loss: Failed | Unfit | Refused | Uncaptured | Cramped) -> None:
        self.task.note(loss)
        worker.tell(loss)

    def use(self, seed: int) -> None:
        """Make the case of this seed the current one."""
        self.case = None
        if not self.task.keeps_cases and seed == TIMING_SEED:
            self.drawn = {seed: self.drawn[seed]} if seed in self.drawn else {}
            self.twists, self.harder = None, {}
        self.case = self.draw(seed) if self.study.problem else None
        if self.pool:
            self.pool.wait_until_ready()

    def draw(self, seed: int, kept: Collection[str] = ()) -> Case:
        """The inputs named in `kept` are taken from the current case."""
        assert self.study.problem is not None
        if seed in self.drawn:
            return self.drawn[seed]
        given = self.case.select(kept) if self.case else {}
        self.tell(Step(f"making inputs at size {self.size_name}", drawing=self.size_name))
        case = problems.draw(
            self.task.problem or self.study.problem, self.size, seed, self.device, given, self.study.dialect
        )
        self.tell(Step(f"preparing size {self.size_name}"))
        self.device.make_room()
        if seed in (*CHECK_SEEDS, TIMING_SEED):
            self.drawn[seed] = case
        if self.pool and not (self.pool.is_closed or case.can_be_sent):
            self.pool.end()
            self.pool.is_closed = True
        return case

    def draw_unseen(self, kept: frozenset[str]) -> Case:
        """A case that no variant can have seen, in this run or an earlier one."""
        case, self.unseen[kept] = self.unseen.get(kept), None
        return case or self.draw(random.SystemRandom().randrange(TIMING_SEED + 1, 2**31), kept)

    def gauge(self, case: Case, variants: Collection[Variant]) -> None:
        """Run those whose errors are these variants' tolerances. One that fails here sets none."""
        wanted = {name for variant in variants for name in variant.yardsticks} - case.yardsticks.keys()
        for variant in (variant for variant in self.task.variants if variant.name in wanted):
            for label in self.task.alive_at(variant.name, self.size)[:1]:
                with self.attempt(variant, label):
                    self.load(variant, case)
                    player = self.open(variant, label)
                    player.restore()
                    player.run()
                    case.yardsticks[variant.name] = verifying.errors(self.workspace(variant), case)

    def workspace(self, variant: Variant) -> Workspace:
        if (name := variant.device) not in self._workspaces:
            shared = bool(self.pool and self.pool.room(name))
            self._workspaces[name] = Workspace(devices.named(name), self._guard_bytes, shared)
        return self._workspaces[name]

    def load(self, variant: Variant, case: Case, instead: Mapping[str, Any] | None = None) -> Workspace:
        """Put a case into this variant's buffers, with other values for some of its inputs."""
        with own_memory():
            self.workspace(variant).load(*case.contents(instead or {}))
        return self.workspace(variant)

    def load_for(self, variants: Collection[Variant]) -> None:
        """Put the current case into the buffers of these."""
        if self.case:
            self.gauge(self.case, variants)
            for variant in {each.device: each for each in variants}.values():
                self.load(variant, self.case)

    def swap(self, variant: Variant, player: Player, case: Case) -> None:
        """Put another case into the buffers of a variant that is set up, once its untimed `reset` has run."""
        player.restore()
        player.follow(self.load(variant, case))

    def points(self, variant: Variant) -> list[str]:
        """The points that have not failed and that run at this size."""
        if self.size_name not in (*self.study.variants[variant.name].sizes, *self.study.check_sizes):
            return []
        return self.task.alive_at(variant.name, self.size)

    def run_context(self, variant: Variant, label: str, twin: bool = False) -> RunContext:
        build, store = (
            self.task.builds[variant.name].points[label],
            self.task.placements.get(variant.name, Placement()).store,
        )
        caches = dict.fromkeys(CACHES_OF_ONE_STORE, os.path.abspath(f"{store}/{layout.COMPILED}")) if store else {}
        return RunContext(
            self.size | variant.labelled_points[label],
            dataclasses.replace(build, environment=caches | build.environment),
            self.workspace(variant) if self.case else None,
            Path(self.task.scratch, slug(f"{variant.name} {label}{' twin' * twin}".strip())),
            self.study.rank_by,
        )

    def open(self, variant: Variant, label: str, twin: bool = False) -> Player:
        if self.pool and self.hosted(variant):
            return self.pool.process(self.task, variant, twin).open(variant, self.run_context(variant, label, twin))
        return Player(variant, self.run_context(variant, label, twin), self.beat)

    @contextlib.contextmanager
    def attempt(self, variant: Variant, label: str, doing: str = "", is_harder: bool = False) -> Iterator[None]:
        """Whatever the block raises is that point's failure, and so is a hang or a crash inside it."""
        apart = self.hosted(variant)
        self._step = Step() if apart else Step("", variant.name, label, variant.timeout_s)
        self._step = dataclasses.replace(self._step, is_harder=is_harder)
        self.announce(doing)
        try:
            yield
        except KernelrankError:
            raise
        except (Exception, SystemExit) as error:
            if worker.is_serving():
                traceback.print_exc(file=sys.stdout)
            status, message = usercode.explain(error)
            if usercode.is_out_of_memory(error) and self.has_graphs:
                raise NoRoomError(message) from None
            if usercode.is_out_of_memory(error) and self._ends_the_others(variant):
                raise RedoError from None
            if usercode.is_out_of_memory(error) and (is_harder or self._can_do_without_size(variant)):
                raise NoRoomError(message, variant.name) from None
            if self.case and status in ("wrong", "build_failed") and not is_harder:
                message = "\n".join([message, *self.case.hints(message)])
            message = message if status == "unavailable" else f"{self._step.doing}: {message}"
            failure = Failure(status, message, error.allowance if isinstance(error, WrongError) else None)
            self.lose(Failed(variant.name, label, failure, doing if is_harder else None))
            self._recover(variant, failure, ends_process=not self.task.alive(variant.name))
        else:
            self._has_run.add(variant.name)
        self.tell(Step("between variants"))

    @contextlib.contextmanager
    def attempt_in_graph(self, variant: Variant) -> Iterator[None]:
        """Whatever goes wrong costs the variant only its graph, and its process, which the graph may have spoilt."""
        risk = Uncaptured(variant.name, "its replay hangs or crashes")
        self._step = Step() if self.hosted(variant) else Step(limit_s=variant.timeout_s, risk=risk)
        self.announce("in a graph")
        try:
            yield
        except KernelrankError:
            raise
        except (Exception, SystemExit) as error:
            status, message = usercode.explain(error)
            if usercode.is_out_of_memory(error) and self.has_graphs:
                raise NoRoomError(message) from None
            reason = "its replay gives other results than its calls" if status == "wrong" else message.splitlines()[0]
            if worker.is_serving():
                print(f"{variant.name} is not timed in a graph: {message}")
            self.lose(Uncaptured(variant.name, reason.rstrip(".")))
            self._recover(variant, Failure(status, f"in a graph: {message}"), ends_process=True)
        self.tell(Step("between variants"))

    def _recover(self, variant: Variant, failure: Failure, ends_process: bool) -> None:
        """Get ready for the next variant, unless the failure has spoilt this process's context too."""
        if not self.device.is_healthy() or (failure.status in ("crashed", "timed_out") and self.device.shares_faults):
            raise ContextLostError(f"{variant.name}: {failure.message}") from None
        self.tell(Step("mending the buffers"))
        if self.pool and ends_process:
            self.pool.end([variant.name])
        if self.case:
            self.load(variant, self.case)

    def _ends_the_others(self, variant: Variant) -> bool:
        """A check's outcome is stored, so it must not depend on how much memory the other variants hold."""
        is_checked = self.case is not None and self.case.seed in CHECK_SEEDS
        if not (is_checked and self.pool and self.pool.names - {variant.name, *variant.yardsticks}):
            return False
        self.pool.end()
        return True

    def _can_do_without_size(self, variant: Variant) -> bool:
        """Whether running out of memory costs only this size, and is no failure of the point."""
        smaller = self.study.by_size(variant.sizes)[0]
        is_larger = self.size_name in variant.sizes and self.size_name != smaller
        return is_larger and not (variant.is_sweep and variant.name in self._has_run)

    def announce(self, doing: str) -> None:
        """Name what the current attempt does from now on, for the message if it fails."""
        where = f"at size {self.size_name}" if self.size and not self._step.is_harder else ""
        self._step = dataclasses.replace(self._step, doing=" ".join(filter(None, (doing, where))) or "running")
        self.beat()

    def passes(self, step: Callable[[], object]) -> bool:
        """Whether `step` succeeds. For a question asked inside an attempt, where a failure is not the variant's."""
        try:
            step()
        except KernelrankError:
            raise
        except (Exception, SystemExit) as error:
            if usercode.is_out_of_memory(error) or is_machines(str(error)) or not self.device.is_healthy():
                raise
            return False
        return True

    def beat(self, limited: bool = True) -> None:
        """Start the timeout anew, for one more run; or lift it, for kernelrank's own checking of a result."""
        self.tell(self._step if limited else dataclasses.replace(self._step, limit_s=OWN_STEP_LIMIT_S))

    def check_untouched(self, variant: Variant) -> None:
        if self.case:
            self.workspace(variant).check_untouched()

    def verify(self, variant: Variant, case: Case) -> float | None:
        """Hold the outputs of the last kept run against a case, and give the largest error."""
        self.beat(limited=False)
        with own_memory():
            error = verifying.verify(self.workspace(variant), case, variant)
        self.beat()
        return error

    def verify_distribution(self, variant: Variant, player: Player, case: Case) -> None:
        """If the reference is random. The case is in the buffers."""

        def run() -> None:
            self.beat()
            player.restore()
            player.run()

        self.beat(limited=False)
        verifying.verify_distribution(self.workspace(variant), case, variant, run)
