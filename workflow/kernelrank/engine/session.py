"""The process that holds a study's cases and buffers, and commands its variants' processes.

Its caller takes it through one size and one step at a time, and keeps all results. So it can die, and cost one step.
"""

import contextlib
import gc
from collections.abc import Callable, Collection, Iterator
from typing import Any

from kernelrank.checking.memory import Block
from kernelrank.checking.problem import TIMING_SEED
from kernelrank.device import devices
from kernelrank.engine import checks, screening, sizes, worker
from kernelrank.engine.bench import Bench, own_memory
from kernelrank.engine.pool import MAX_PROCESSES, ProcessPool
from kernelrank.engine.task import Cramped, Step, Task, Unfit
from kernelrank.engine.worker import RedoError
from kernelrank.formats.measurements import Check, SizeTiming
from kernelrank.support import units
from kernelrank.support.errors import KernelrankError, NoRoomError

# Cases of other sizes are kept only while this share of the memory is free.
KEEPING_SHARE = 0.5
# With less free than this, a variant that runs out of memory while it is timed was crowded out by the others.
CROWDED_SHARE = 0.3
# Each is a process on the device. More edits at once than this wait for theirs.
MAX_SPARES = 3

_sessions: list["Session"] = []


def carry_out(method: Callable[..., Any], task: Task, *arguments: Any) -> Any:
    """In the session's own process."""
    _sessions[:] = _sessions or [Session(ProcessPool(task.study.weight_bytes) if task.placements else None)]
    try:
        return method(_sessions[0], task, *arguments)
    finally:
        worker.tell(_sessions[0].pool.accesses() if _sessions[0].pool else [])


def close() -> None:
    if _sessions and _sessions[0].pool:
        _sessions[0].pool.end()


class Session:
    """All its tasks have the same problem and sizes. With no `pool`, variants run in this process."""

    def __init__(self, pool: ProcessPool | None = None) -> None:
        self.pool = pool
        self._benches: dict[str, Bench] = {}  # by size
        self._ready: dict[str, sizes.Ready] = {}  # by size: the variants that are set up
        self._held: list[Block] = []  # of sizes that were given up, while a variant keeps a view of them

    def room(self, task: Task) -> int:
        """How many variants may have a process at once."""
        worker.tell(Step("starting the device"))
        devices.named(task.device).start()
        return (self.pool and self.pool.room(task.device)) or MAX_PROCESSES

    def start(self, task: Task, names: Collection[str]) -> None:
        """Their processes start side by side, while the first inputs are made."""
        for variant in task.variants:
            if variant.name in names and self.pool and self.pool.hosts(variant):
                self.pool.process(task, variant)
                if variant.name == task.study.baseline:
                    self.pool.process(task, variant, twin=True)

    def processes(self, task: Task, names: Collection[str]) -> tuple[int, int]:
        """How many processes this session has on the device, and how many of these variants have none of their own."""
        if self.pool:
            self.pool.wait_until_ready()
        living = [each for each in (self.pool.living if self.pool else ()) if each.device.name == task.device != "cpu"]
        with_code = [task.study.variants[name] for name in names if task.study.variants[name].runs_host_code]
        return 1 + len(living), sum(not (self.pool and self.pool.hosts(variant)) for variant in with_code)

    @contextlib.contextmanager
    def _at(self, task: Task, size: str, timed: bool = False) -> Iterator[Bench]:
        """Running out of memory in the block costs this size, which the task then no longer has."""
        device = devices.named(task.device)
        if size not in self._benches:
            if not task.keeps_cases or any(each.is_short(KEEPING_SHARE) for each in (device, devices.HOST)):
                self.free(task)
            self._benches[size] = Bench(task, size, self.pool)
        bench = self._benches[size]
        bench.task = task
        bench.tell(Step(f"turning to size {size}"))
        try:
            with own_memory():
                yield bench
            return
        except RedoError:
            self._ready.clear()
            raise
        except NoRoomError as error:
            message, name = str(error), None if bench.has_graphs else error.variant
        if self.pool:
            self.pool.end(None if name is None else [name])
        if name and timed and device.is_short(CROWDED_SHARE):
            name = None  # it fitted when it was checked, so the variants do not fit together
        self.free(task)
        gc.collect()
        device.make_room(always=True)
        if bench.has_graphs:
            bench.lose(Cramped(size))
            raise RedoError
        if device is not devices.HOST:
            message += f" Giving up the size left {units.amount(device.free_and_total_bytes()[0], 'B')} free."
        bench.lose(Unfit(size, message, name))

    def free(self, task: Task) -> None:
        """Give up all cases and buffers."""
        blocks = [block for bench in self._benches.values() for block in bench.blocks]
        self._ready.clear()
        for bench in self._benches.values():
            bench.clear()
        self._benches.clear()
        in_use = self.pool.blocks_in_use() if self.pool and blocks else set()
        self._held = [block for block in (*self._held, *blocks) if block.name in in_use]
        del blocks
        devices.named(task.device).make_room()

    def check(self, task: Task, size: str, name: str, labels: list[str], check: Check) -> Check:
        with self._at(task, size) as bench:
            checks.check_size(bench, task.study.variants[name], labels, check)
        return check

    def screen(self, task: Task, size: str, name: str) -> None:
        """Time a search's batch of points into their store."""
        with self._at(task, size, timed=True) as bench:
            screening.try_points(bench, task.study.variants[name])

    def ceilings(self, task: Task, names: list[str]) -> dict[str, float | None]:
        """One that there is no memory for now is left out."""
        worker.tell(Step("measuring the device's ceilings"))
        if self.pool:
            self.pool.wait_until_ready()
        device, rates = devices.named(task.device), {}
        for name in names:
            with contextlib.suppress(NoRoomError), own_memory():
                rates[name] = device.ceiling(name)
        device.make_room(always=True)
        return rates

    def time(self, task: Task, size: str, names: list[str], pace: sizes.Pace) -> SizeTiming | None:
        """None if the size is lost to one of them."""
        with self._at(task, size, timed=True) as bench:
            ready = self._ready.setdefault(size, {})
            # One that could not be audited may still be set up for the audit's inputs.
            spoilt = {key for key, entrant in ready.items() if entrant.failed or entrant.samples.unaudited}
            for key in [key for key in ready if key[0] not in names or key in spoilt]:
                del ready[key]
            bench.use(TIMING_SEED)
            return sizes.time_size(bench, names, pace, ready)
        return None

    def dismiss(self, task: Task, names: Collection[str]) -> None:
        """End these variants' processes, and forget their set-ups and their errors."""
        for ready in self._ready.values():
            for key in [key for key in ready if key[0] in names]:
                del ready[key]
        for case in (case for bench in self._benches.values() for case in bench.drawn.values()):
            case.yardsticks = {name: errors for name, errors in case.yardsticks.items() if name not in names}
        if self.pool:
            self.pool.end(names)

    def expect(self, task: Task, names: list[str]) -> None:
        """Start processes and draw inputs while nobody waits, since these variants will probably be edited again."""
        self.dismiss(task, names)
        variants = [task.study.variants[name] for name in names if task.study.variants[name].runs_host_code]
        if self.pool:
            self.pool.keep_spares([(each.device, task.placements[each.name]) for each in variants[:MAX_SPARES]])
        for bench in self._benches.values():
            for kept in bench.unseen if bench.case else ():
                with contextlib.suppress(KernelrankError):  # the audit then draws for itself, and handles the error
                    bench.unseen[kept] = bench.draw_unseen(kept)
        if self.pool:
            self.pool.wait_until_ready()
        gc.collect()
