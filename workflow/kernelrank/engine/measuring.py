"""The engine: it takes a study through its checks, its rounds and the sanitizer. Every caller measures through this."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from kernelrank.analysis import carrying
from kernelrank.config.model import TIMESTAMPS, Study
from kernelrank.device import claims
from kernelrank.device.cards import Card, alike_cards, census
from kernelrank.engine import fork_client, fork_server, preloading, sanitizing
from kernelrank.engine.host import Host, Storage
from kernelrank.engine.link import CrowdedError, Link, RemoteLink
from kernelrank.engine.progress import Progress
from kernelrank.engine.rounds import Rounds
from kernelrank.engine.session import Session
from kernelrank.engine.sizes import THOROUGH, Pace
from kernelrank.engine.task import Placement, Task
from kernelrank.formats.measurements import Timing
from kernelrank.formats.profile import Measurements
from kernelrank.support.errors import KernelrankError

T = TypeVar("T")


class Engine:
    def __init__(self, host: Host, link: Link | None = None, card: Card | None = None) -> None:
        """With a `link`, the variants run wherever that leads. Otherwise the engine has processes of its own."""
        self.host, self.link, self.card, self._is_given = host, link, card, link is not None
        self.lock = claims.SharedLock([])
        self._stores: dict[str, str | None] = {}  # of the code that each variant's process has loaded
        self._scratch = ""
        self._also_used: list[Card] = []
        self.progress: Progress | None = None

    def measure(
        self,
        study: Study,
        entries: Mapping[str, Storage],
        pace: Pace = THOROUGH,
        earlier: Timing | None = None,
        changed: Collection[str] = (),
        sizes: list[str] | None = None,
    ) -> Measurements:
        """The entries' points must have been built. What `earlier` has of a variant stands, unless it has
        `changed` or is near one that has.

        All sizes are checked, even if only some `sizes` are timed.
        """
        # An adapter may be any of the cards, whatever CUDA_VISIBLE_DEVICES says.
        on_adapter = any(TIMESTAMPS in study.variants[name].clocks for name in entries)
        self._also_used = census().usable if on_adapter else []
        return self.on_card(lambda: self._measure(self.begin(study, entries), pace, earlier, changed, sizes))

    def _measure(
        self, progress: Progress, pace: Pace, earlier: Timing | None, changed: Collection[str], sizes: list[str] | None
    ) -> Measurements:
        task, rounds = progress.task, Rounds(self.host, self.card, self.lock, progress, pace, sizes)
        unchanged = [name for name in task.builds if name not in changed and not progress.is_pending(name)]
        timing = carrying.of(earlier, task.study, unchanged) or Timing(machine=self.host.machine)
        for name, points in timing.failures.items():
            task.failures[name] = points | task.failures.get(name, {})
        changed = [each.name for each in task.variants if not carrying.has(timing, each.name)]
        expected = carrying.rivals(earlier, task.study, changed, ahead=True) if earlier and timing.sizes else []
        groups = self._groups(task, [*changed, *(name for name in expected if name in task.builds)]) if changed else []
        task.keeps_cases = self.host.lasting or len(groups) > 1
        for group in groups:
            self._turn_to(task, group)
            progress.check(group)
            if pace.with_extras:
                sanitizing.of_every_point(self.card, progress, group)
            timing = rounds.hold(group, timing)
        if near := [name for name in carrying.rivals(timing, task.study, changed) if task.alive(name)]:
            closest = self._groups(task, carrying.fastest_first(timing, task.study, [*near, *changed]))[0]
            self._turn_to(task, closest)
            timing = rounds.hold(closest, timing)
        while pace.with_extras and (sweep := sanitizing.of_the_winner(self.card, progress, timing)):
            again = self._groups(task, [sweep])[0]  # another of its points takes the place
            self._turn_to(task, again)
            timing = rounds.hold(again, timing)
        timing.failures, timing.unfit = progress.later_failures(), progress.later_unfit()
        return Measurements(timing, progress.checks)

    def _groups(self, task: Task, names: list[str]) -> list[list[str]]:
        """Each has the baseline, and no more variants with host code than may have a process at once."""
        assert self.link is not None
        baseline = [name for name in [task.study.baseline] if name in task.builds]
        room = (self.link.run(Session.room, task) or 3) - 2  # the baseline and its twin
        groups, left = [list(baseline)], room
        for name in (name for name in dict.fromkeys(names) if name not in baseline):
            if task.study.variants[name].runs_host_code:
                if not left:
                    groups.append(list(baseline))
                left = (left or room) - 1
            groups[-1].append(name)
        return groups

    def _turn_to(self, task: Task, group: list[str]) -> None:
        assert self.link is not None
        yardsticks = [each for name in group for each in task.study.variants[name].yardsticks]
        self.link.run(Session.dismiss, task, task.builds.keys() - {*group, *yardsticks})
        self.link.run(Session.start, task, [*group, *yardsticks])

    def begin(self, study: Study, entries: Mapping[str, Storage], keeps_cases: bool = False) -> Progress:
        """Get a session ready for these, and end the processes that have loaded other code."""
        self.settle()
        self._scratch = self._scratch or self._new_scratch()
        variants = [study.variants[name] for name in entries]
        device = preloading.device_of(study, bool(self.host.machine.gpu))
        task = Task(
            study,
            {each.name: entries[each.name].store.build(each) for each in variants},
            self._scratch,
            device,
            keeps_cases=keeps_cases,
        )
        if not self._is_given:
            server = fork_server.for_libraries(preloading.libraries(study, device))
            if isinstance(self.link, RemoteLink) and self.link.server != server:
                self.stop()
            self.link = self.link or RemoteLink(server, self.host.log, self.host.seats > 1, self.host.outlives_problem)
            task.placements = {name: placement(study, name, entry, self.host.log) for name, entry in entries.items()}
        assert self.link is not None
        stores = {name: entry.store.folder for name, entry in entries.items()}
        if gone := [name for name, folder in self._stores.items() if stores.get(name) != folder]:
            self.link.run(Session.dismiss, task, gone)
        for name in gone:
            self.link.forget(name)
        self._stores, self.progress = stores, Progress(task, entries, self.link, self.host.planner, self.host.lasting)
        return self.progress

    def on_card(self, work: Callable[[], T]) -> T:
        """Do the work on a card or a seat, if the host needs one. What a neighbour may have spoiled is done alone."""
        try:
            with self._claimed():
                return work()
        except CrowdedError:
            self.host = dataclasses.replace(self.host, seats=1)
            return self.on_card(work)

    def _new_scratch(self) -> str:
        """Programs get their inputs as files there, which may be too large for the usual temporary folder."""
        if self._is_given:
            return os.devnull
        for abandoned in self.host.log.parent.glob("kernelrank-scratch-*") if not self.host.lasting else ():
            shutil.rmtree(abandoned, ignore_errors=True)
        self.host.log.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.mkdtemp(prefix="kernelrank-scratch-", dir=self.host.log.parent)

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.host.gpu:
                claim = (
                    claims.claim_card([self.card], self.host.seats) if self.card else claims.claim_gpu(self.host.seats)
                )
                self.card = stack.enter_context(claim)
                if self.card.name != self.host.machine.gpu and not self._is_given:
                    raise KernelrankError(
                        f"This job got a {self.card.name}, but its variants were built for a {self.host.machine.gpu}. "
                        "Ask the cluster for one model of GPU (gpu_model in the profile)."
                    )
            own = sorted({claims.lock_path(card) for card in (self.card, *self._also_used) if card})
            # Studies on several cards are timed side by side.
            beside = bool(self.card) and len(alike_cards()) > 1
            lock = (
                claims.SharedLock(own, fork_client.run_lock())
                if beside
                else claims.SharedLock([*fork_client.run_lock(), *own])
            )
            self.lock = stack.enter_context(contextlib.closing(lock))
            try:
                yield
            except BaseException as error:
                if self.progress and isinstance(error, CrowdedError):
                    self.progress.keep_certain_failures()
                self.progress = None  # what it has not saved may be of the machine's making
                self.stop()
                raise

    def settle(self) -> None:
        """Store what the last measurement found. A lasting engine leaves that until its verdict is out."""
        if self.progress:
            self.progress.save()

    def expect(self, names: list[str]) -> None:
        """Get ready for an edit of these."""
        self.settle()
        if self.link and self.progress:
            link, task = self.link, self.progress.task
            if (link.run(Session.processes, task, list(task.builds)) or (0, 1))[1]:  # the session has their code
                self.stop()
            else:
                self.on_card(lambda: link.run(Session.expect, task, names))
                for name in names:
                    link.forget(name)

    def stop(self) -> None:
        """End its processes. The next measurement starts new ones."""
        self.settle()
        if self.link and not self._is_given:
            self.link.close()
            self.link, self.progress, self._stores = None, None, {}

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._scratch, ignore_errors=True)


def placement(study: Study, name: str, entry: Storage, log: Path) -> Placement:
    variant = study.variants[name]
    libraries = preloading.libraries(study, variant.device, variant) if variant.runs_host_code else None
    server = "" if libraries is None else fork_server.for_libraries(libraries)
    return Placement(server, str(entry.log or log), entry.store.folder, preloading.worth_warming(study, variant))
