"""The measuring core's state: the current case, its workspaces, and the blame for what goes wrong."""

import contextlib
import dataclasses
import gc
import os
import random
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Values
from kernelrank.measure.checking import verifying
from kernelrank.measure.checking.memory import Block
from kernelrank.measure.checking.problem import Case
from kernelrank.measure.checking.workspace import GUARD_BYTES, Workspace
from kernelrank.measure.gpu import footprint
from kernelrank.measure.gpu.claims import Turn
from kernelrank.measure.gpu.device import device
from kernelrank.measure.runner import Setting
from kernelrank.measure.worker.player import Player
from kernelrank.measure.worker.quarters import Quarters
from kernelrank.measure.worker.task import CHECK_SEEDS, OWN_STEP_LIMIT_S, TIMING_SEED, Entry, Journal, Task
from kernelrank.support import units, usercode
from kernelrank.support.errors import KernelrankError, NoRoomError
from kernelrank.support.files import slug


class ContextLostError(BaseException):
    """The GPU refuses all further work from this process."""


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
    """`use` prepares a size, `checking.points.check_point` evaluates a point, `timing.sizes.time_size` times them."""

    def __init__(
        self,
        task: Task,
        journal: Journal | None = None,
        guard_bytes: int = GUARD_BYTES,
        quarters: Quarters | None = None,
    ) -> None:
        """With no `quarters`, every variant runs in this process."""
        self.quarters, self._guard_bytes = quarters, guard_bytes
        self._journal = journal or Journal(Path(os.devnull))
        self.assign(task)
        self.gpu = any(variant.uses_cupy for variant in self.variants)
        self.turn: Turn | None = None  # on the card
        self.case: Case | None = None
        self.size_name, self.size = "", Values()
        self._workspaces: dict[bool, Workspace] = {}
        self._held: list[Block] = []  # of earlier sizes, while a variant keeps a view of them
        self._step = Entry()
        self._has_run: set[str] = set()  # the variants of which a point has got through an attempt at this size
        self.drawn: dict[int, Case] | None = None  # by seed. Set it to keep the current size's cases for later tasks.
        self.unseen: dict[frozenset[str], Case | None] = {}  # drawn ahead, by the inputs that they keep

    def assign(self, task: Task) -> None:
        """Go on with another task, which must have the same problem and sizes."""
        self.task, self.study, self.variants = task, task.study, task.variants

    def own_step(self, doing: str) -> None:
        self._journal.write(Entry(doing))

    def use(self, size_name: str, seed: int) -> None:
        """Draw this size's inputs from `seed`, and put them into the buffers, which are kept while the size is."""
        self.turn_to(size_name)
        self.case = None  # or two would be in memory at once
        self.case = self.draw(seed) if self.study.problem else None
        if self.quarters:
            self.quarters.wait_until_ready()
        if self.case:
            self.gauge(self.case)
            for variant in {each.uses_cupy: each for each in self.variants if self.points(each)}.values():
                self.load(variant, self.case)

    def turn_to(self, size_name: str) -> None:
        self.own_step(f"turning to size {size_name}")
        if size_name != self.size_name:
            self.free()
        self.size_name, self.size = size_name, (self.study.sizes | self.study.check_sizes)[size_name]

    def free(self) -> None:
        """Give up the current size's cases and buffers."""
        blocks = [block for space in self._workspaces.values() for each in space.blocks.values() for block in each]
        in_use = self.quarters.blocks_in_use() if self.quarters and blocks else set()
        self._held = [block for block in (*self._held, *blocks) if block.name in in_use]
        self._workspaces.clear()
        self.case, self.drawn, self.unseen = None, None if self.drawn is None else {}, {}
        self._has_run.clear()
        if self.gpu and blocks:
            footprint.make_room()

    @contextlib.contextmanager
    def fitting(self, size_name: str) -> Iterator[None]:
        """Running out of memory in the block costs this size, which the task then no longer has."""
        try:
            with own_memory():
                yield
            return
        except NoRoomError as error:
            message, name = str(error), error.variant
        if self.quarters:
            self.quarters.end(None if name is None else [name])
        if name and self.task.purpose == "time" and footprint.is_short(self.gpu):
            name = None  # it fitted when it was checked alone, so the variants do not fit together
        self.free()
        gc.collect()
        if self.gpu:
            footprint.give_back()
            message += f" Giving up the size left {units.amount(device().runtime.memGetInfo()[0], 'B')} free."
        self._journal.write(Entry(variant=name, size=size_name, unfit=message))
        self.own_step("between sizes")
        self.task.leave_out(size_name, message, name)
        self.assign(self.task)

    def draw(self, seed: int, kept: Collection[str] = ()) -> Case:
        """Draw a case of the current size. The inputs named in `kept` are taken from the current case."""
        assert self.study.problem is not None
        if self.drawn and seed in self.drawn:
            return self.drawn[seed]
        problem = self.task.problem or self.study.problem
        self._journal.write(Entry(f"making inputs at size {self.size_name}", by_problem=True, size=self.size_name))
        case = Case(problem, self.size, seed, self.gpu, self.case.select(kept) if self.case else {}, self.study.dialect)
        self.own_step(f"preparing size {self.size_name}")
        if self.gpu:
            footprint.make_room()
        if self.drawn is not None and seed in (*CHECK_SEEDS, TIMING_SEED):
            self.drawn[seed] = case
        if self.quarters and not case.can_be_sent:
            self.quarters.end()
            self.quarters = None
        return case

    def draw_unseen(self, kept: frozenset[str]) -> Case:
        """A case that no variant can have seen, in this run or an earlier one."""
        case, self.unseen[kept] = self.unseen.get(kept), None
        return case or self.draw(random.SystemRandom().randrange(TIMING_SEED + 1, 2**31), kept)

    def gauge(self, case: Case) -> None:
        """Run the variants whose errors are others' tolerances. One that fails here sets none."""
        wanted = {name for variant in self.variants for name in variant.yardsticks}
        case.yardsticks.clear()
        for variant in (variant for variant in self.variants if variant.name in wanted):
            for label in self.task.alive_at(variant.name, self.size)[:1]:
                with self.attempt(variant, label):
                    self.load(variant, case)
                    player = self.open(variant, label)
                    player.restore()
                    player.run()
                    case.yardsticks[variant.name] = verifying.errors(self.workspace(variant), case)

    def workspace(self, variant: Variant) -> Workspace:
        if variant.uses_cupy not in self._workspaces:
            self._workspaces[variant.uses_cupy] = Workspace(variant.uses_cupy, self._guard_bytes, bool(self.quarters))
        return self._workspaces[variant.uses_cupy]

    def load(self, variant: Variant, case: Case, instead: Mapping[str, Any] | None = None) -> Workspace:
        """Put a case into this variant's buffers, with other values for some of its inputs."""
        with own_memory():
            self.workspace(variant).load(*case.contents(instead or {}))
        return self.workspace(variant)

    def swap(self, variant: Variant, player: Player, case: Case) -> None:
        """Put another case into the buffers of a variant that is set up, once its untimed `reset` has run."""
        player.restore()
        player.follow(self.load(variant, case))

    def points(self, variant: Variant) -> list[str]:
        """The points that have not failed and that run at the current size."""
        if self.size_name not in (*variant.sizes, *self.study.check_sizes):
            return []
        return self.task.alive_at(variant.name, self.size)

    def open(self, variant: Variant, label: str, twin: bool = False) -> Player:
        values, build = self.size | variant.labelled_points[label], self.task.builds[variant.name].points[label]
        folder = Path(self.task.folder, slug(f"{variant.name} {label}{' twin' * twin}".strip()))
        setting = Setting(values, build, self.workspace(variant) if self.case else None, folder)
        if self.quarters and self.quarters.hosts(variant):
            return self.quarters.process(variant, twin).open(variant, setting)
        return Player(variant, setting, self.beat)

    @contextlib.contextmanager
    def attempt(self, variant: Variant, label: str, doing: str = "") -> Iterator[None]:
        """Whatever the block raises is that point's failure, and so is a hang or a crash inside it."""
        # A variant's own process is timed out by `remote`.
        limit_s = OWN_STEP_LIMIT_S if self.quarters and self.quarters.hosts(variant) else variant.timeout_s
        self._step = Entry("", variant.name, label, limit_s)
        self.announce(doing)
        try:
            yield
        except KernelrankError:
            raise
        except (Exception, SystemExit) as error:
            if self.task.log != os.devnull:
                traceback.print_exc(file=sys.stdout)
            status, message = usercode.explain(error)
            if usercode.is_out_of_memory(error) and self._can_do_without_size(variant):
                raise NoRoomError(message, variant.name) from None
            if self.case and status in ("wrong", "build_failed"):
                message = "\n".join([message, *self.case.hints(message)])
            failure = Failure(status, message if status == "unavailable" else f"{self._step.doing}: {message}")
            self.task.fail(variant.name, label, failure)
            self._journal.write(Entry(variant=variant.name, point=label, failure=failure))
            if self.gpu and not device().is_healthy():
                raise ContextLostError from None
            self.own_step("mending the buffers")
            if self.quarters:
                self.quarters.end([each.name for each in self.variants if not self.task.alive(each.name)])
            if self.case:
                self.load(variant, self.case)
        else:
            self._has_run.add(variant.name)
        self.own_step("between variants")

    def _can_do_without_size(self, variant: Variant) -> bool:
        """Whether running out of memory costs only this size, and is no failure of the point."""
        smaller = self.study.by_size(variant.sizes)[0]
        is_larger = self.size_name in variant.sizes and self.size_name != smaller
        return is_larger and not (variant.is_sweep and variant.name in self._has_run)

    def announce(self, doing: str) -> None:
        """Name what the current attempt does from now on, for the message if it fails."""
        where = f"at size {self.size_name}" if self.size else ""
        self._step = dataclasses.replace(self._step, doing=" ".join(filter(None, (doing, where))) or "running")
        self.beat()

    def passes(self, step: Callable[[], object]) -> bool:
        """Whether `step` succeeds. For a question asked inside an attempt, where a failure is not the variant's."""
        try:
            step()
        except KernelrankError:
            raise
        except (Exception, SystemExit) as error:
            if usercode.is_out_of_memory(error) or (self.gpu and not device().is_healthy()):
                raise
            return False
        return True

    def beat(self, limited: bool = True) -> None:
        """Start the timeout anew, for one more run; or lift it, for kernelrank's own checking of a result."""
        step = self._step
        self._journal.write(Entry(step.doing, step.variant, step.point, step.limit_s if limited else OWN_STEP_LIMIT_S))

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
