"""The warm process behind `try`. It builds, holds the references and the buffers, and runs no variant itself.

What it builds and checks goes where the workflow looks for it, with the record of what was read.
"""

import contextlib
import dataclasses
import functools
import gc
import os
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from kernelrank.formats.builds import Build
from kernelrank.formats.measurements import Check, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.measure.checking import memory, points
from kernelrank.measure.gpu import claims, kernels
from kernelrank.measure.preloading import import_libraries, libraries_of, may_be_warmed
from kernelrank.measure.session import Session
from kernelrank.measure.worker import remote
from kernelrank.measure.worker.nursery import Nursery
from kernelrank.measure.worker.quarters import Quarters
from kernelrank.measure.worker.task import Task
from kernelrank.planning import layout
from kernelrank.planning.reuse import following
from kernelrank.planning.reuse.owners import Owners
from kernelrank.planning.tasks import fitted
from kernelrank.stages import build as building
from kernelrank.stages import check as checking
from kernelrank.support import accesses, digests, serial
from kernelrank.support.errors import KernelrankError
from kernelrank.trials.order import CannotIsolateError, Order

# Each is a context on the card. More edits at once than this wait for theirs.
MAX_SPARES = 3

_can_share = functools.cache(memory.can_share)


def serve(connection: Connection, scratch: Path, log: Path, lasting: bool) -> None:
    """Answers each order with its measurements or an error, and then with the problem's files once it is idle."""
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.environ[kernels.CACHE_VARIABLE] = str(layout.CACHE)
    order: Order = connection.recv()
    owners = Owners(None)

    def work() -> None:
        referee, current = Referee(order, scratch, log, owners), order
        with contextlib.suppress(EOFError):
            while True:
                try:
                    with referee.trial(current, lasting) as measured:
                        connection.send(measured)
                except KernelrankError as error:
                    connection.send(error)
                    break
                connection.send(referee.problem_files)
                current = connection.recv()
        referee.quarters.end()

    following.follow(work, owners, any(job.gpus for _, job in order.jobs.values()))


class Referee:
    def __init__(self, order: Order, scratch: Path, log: Path, owners: Owners) -> None:
        self._scratch, self._log, self._owners = scratch, log, owners
        self._gpu = any(job.gpus for _, job in order.jobs.values())
        self._card = None
        if self._gpu:
            with claims.claim_gpu() as self._card:  # only to choose one: a child would inherit the lock
                pass
            import_libraries(["cupy"])
        libraries = libraries_of([job.variant for _, job in order.jobs.values() if job.mode == "live"])

        def prepare() -> None:
            os.dup2(1, 2)
            import_libraries(libraries)
            if "triton" in sys.modules:
                from kernelrank.measure.gpu import triton_forms

                triton_forms.compile_side_by_side(layout.CACHE / "triton_forms")

        self.quarters = Quarters(Nursery(prepare, remote.serve), log, for_kernels_too=True)
        self._session = Session(self._gpu, self.quarters)
        self._folders: dict[str, Path] = {}  # of the code that each living process has loaded
        self._shared = accesses.Accesses()  # what the problem and the libraries read, on which every check depends
        self._seen: dict[tuple[str, str], accesses.Accesses] = {}  # by stage and variant, until it is recorded
        self.problem_files: dict[str, str | None] = {}  # with their versions

    @contextlib.contextmanager
    def trial(self, order: Order, lasting: bool) -> Iterator[Measurements]:
        """What can wait until the verdict is out happens after the block."""
        os.truncate(self._log, 0)
        builds = {name: self._build(name, folder) for name, (folder, _) in order.jobs.items()}
        with claims.claim_card([self._card]) if self._card else contextlib.nullcontext():
            rivals = {name: folder for name, (folder, _) in order.jobs.items() if name not in order.on_trial}
            self._dismiss([name for name, folder in self._folders.items() if rivals.get(name) != folder])
            checks = self._checks(order, builds)
            task = self._task(order, order.to_time(builds, checks))
            task.sizes, task.prepares = order.sizes, {name: check.prepares for name, check in checks.items()}
            task.study = fitted(task.study, checks)
            timing = self._session.time(task, Timing(machine=order.machine))
            yield Measurements(timing, checks)
            self._window()
            if lasting:
                self._get_ready(order)
        self._record(order, checks)

    def _task(self, order: Order, builds: dict[str, Build]) -> Task:
        self._folders |= {name: order.jobs[name][0] if name in order.jobs else Path() for name in builds}
        return Task("time", order.study, builds, str(self._scratch), has_gpu=self._gpu, log=str(self._log))

    def _dismiss(self, names: list[str]) -> None:
        self._session.dismiss(names)
        self._folders = {name: folder for name, folder in self._folders.items() if name not in names}

    def _window(self, problem: bool = False) -> accesses.Accesses:
        """What was read since the last call. A library is imported once, and then counts for every variant."""
        seen = accesses.so_far()
        for path, access in seen.paths.items():
            owner = self._owners.of(path)
            if problem or owner == "installed":
                self._shared.paths.setdefault(path, access)
            only_read = "read" in access.uses and access.uses.isdisjoint(("write", "update"))
            if problem and owner == "user" and only_read and access.before != digests.FOLDER:
                self.problem_files.setdefault(path, access.before)
        return seen

    def _build(self, name: str, folder: Path) -> Build:
        if not layout.output("build", folder).exists():
            self._window()
            building.build(folder)
            self._seen["build", name] = self._window()
        return serial.load(layout.output("build", folder), Build)

    def _checks(self, order: Order, builds: dict[str, Build]) -> dict[str, Check]:
        checks, tasks = {}, {}
        for name, (folder, job) in order.jobs.items():
            if layout.output("check", folder).exists():
                checks[name] = serial.load(layout.output("check", folder), Check)
                continue
            self._window()
            checks[name] = checking.before_running(job, builds[name])
            if checks[name].passing:
                own = {name: builds[name].only(checks[name].passing)}
                tasks[name] = self._task(order, own | checking.yardstick_builds(job, folder))
            self._seen["check", name] = self._window()
        self._prepare(order, [name for name, check in checks.items() if check.passing], tasks)
        # A variant that sets another's tolerance goes first, so that it is loaded in its own check.
        for name, task in sorted(tasks.items(), key=lambda item: len(item[1].builds)):
            self._session.check(task, order.study.variants[name], checks[name])
            self._seen["check", name].paths |= self._window().paths
        return checks

    def _prepare(self, order: Order, running: list[str], tasks: dict[str, Task]) -> None:
        """Processes start side by side, while the cases are drawn."""
        variants = [order.study.variants[name] for name in running]
        if not all(map(_can_share, {each.uses_cupy for each in variants})):
            raise CannotIsolateError
        newcomers = [each for each in variants if not self.quarters.houses(each)]
        self.quarters.warm_spares(all(may_be_warmed(each, order.study.problem) for each in newcomers))
        for variant in variants:
            self.quarters.process(variant)
            if variant.name == order.study.baseline:
                self.quarters.process(variant, twin=True)
        self._folders |= {name: order.jobs[name][0] for name in running}
        self._window()
        for variant in variants:
            checked = points.sizes_to_check(order.study, variant) if variant.name in tasks else []
            for size in dict.fromkeys([*checked, *(size for size in order.sizes if size in variant.sizes)]):
                if not self._session.prepare(self._task(order, {}), size, checked=size in checked):
                    raise CannotIsolateError
        self.quarters.wait_until_ready()
        self._window(problem=True)

    def _get_ready(self, order: Order) -> None:
        """Start spare processes and draw inputs, since the same variants will probably be edited again."""
        self._dismiss([name for name in self._folders if name in order.on_trial or name not in order.jobs])
        edited = [order.jobs[name][1] for name in order.on_trial if order.jobs[name][1].mode == "live"]
        self.quarters.keep_spares([job.variant.uses_cupy for job in edited[:MAX_SPARES]] or [self._gpu])
        self._session.draw_ahead()
        self.quarters.wait_until_ready()
        gc.collect()

    def _record(self, order: Order, checks: dict[str, Check]) -> None:
        """Store the builds and checks for the workflow, but for a check that it would go on to sanitize."""
        for (stage, name), seen in self._seen.items():
            folder, job = order.jobs[name]
            if stage == "check" and job.variant.sanitize and job.gpus:
                continue
            paths = (self._shared.paths if stage == "check" else {}) | seen.paths
            following.save(
                stage, folder, job, following.record(job, dataclasses.replace(seen, paths=paths), self._owners)
            )
            if stage == "check":
                serial.save(layout.output("check", folder), checks[name])
        self._seen.clear()
