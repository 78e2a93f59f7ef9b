"""The measuring core, kept warm from one task to the next: each size's cases and buffers, and the rivals' set-ups."""

import contextlib
from collections.abc import Collection

from kernelrank.config.variant import Variant
from kernelrank.formats.measurements import Check, Timing
from kernelrank.measure.bench import Bench
from kernelrank.measure.checking import points
from kernelrank.measure.gpu import footprint
from kernelrank.measure.timing import sizes
from kernelrank.measure.worker.quarters import Quarters
from kernelrank.measure.worker.remote import ProcessLostError
from kernelrank.measure.worker.task import CHECK_SEEDS, TIMING_SEED, Task
from kernelrank.support.errors import KernelrankError, NoRoomError

# Cases of other sizes are kept only while this share of the memory is free.
MIN_FREE_SHARE = 0.5


class Session:
    """All its tasks have the same problem and sizes. With no `quarters`, variants run in this process."""

    def __init__(self, gpu: bool, quarters: Quarters | None = None) -> None:
        self._gpu, self.quarters = gpu, quarters
        self._benches: dict[str, Bench] = {}  # by size
        self._ready: dict[str, sizes.Ready] = {}

    def _bench(self, task: Task, size: str) -> Bench:
        if not (size in self._benches and self._benches[size].drawn) and footprint.is_short(self._gpu, MIN_FREE_SHARE):
            self._ready.clear()
            for bench in self._benches.values():
                bench.free()
        if size not in self._benches:
            bench = self._benches[size] = Bench(task, quarters=self.quarters)
            bench.gpu, bench.drawn = self._gpu, {}
        self._benches[size].assign(task)
        return self._benches[size]

    def prepare(self, task: Task, size: str, checked: bool) -> bool:
        """Draw a size's cases ahead. Returns whether variants can still have their own processes."""
        bench = self._bench(task, size)
        bench.turn_to(size)
        with contextlib.suppress(NoRoomError):  # whoever needs the size will find that out
            for seed in (*(CHECK_SEEDS if checked else ()), *([TIMING_SEED] if size in task.study.sizes else ())):
                bench.draw(seed)
        return bench.quarters is not None

    def check(self, task: Task, variant: Variant, check: Check) -> Check:
        """`check` has the points that were built, and gets their outcomes."""
        for size in points.sizes_to_check(task.study, variant):
            if task.alive(variant.name):
                points.check_size(self._bench(task, size), variant, size, check)
        for label, failure in task.failures.get(variant.name, {}).items():
            check.points[label].failure = failure
        check.unfit = task.unfit.get(variant.name, {})
        return check

    def time(self, task: Task, timing: Timing) -> Timing:
        while size := sizes.next_size(task, timing):
            bench, ready = self._bench(task, size), self._ready.setdefault(size, {})
            for key in [key for key, entrant in ready.items() if key[0] not in task.builds or entrant.failed]:
                del ready[key]
            try:
                with bench.fitting(size):
                    bench.use(size, TIMING_SEED)
                    timing.sizes[size] = sizes.time_size(bench, task.study.baseline, sizes.BRISK, ready)
                if bench.case is None:  # its buffers are gone
                    ready.clear()
            except ProcessLostError:  # a point has taken others of its sweep with it
                self._ready.clear()
        timing.own_processes = 1 + (self.quarters.most_on_gpu if self.quarters else 0)
        timing.warnings += [sizes.SHARED_PROCESS] if self.quarters and self.quarters.is_shared else []
        timing.failures, timing.unfit = task.failures, task.unfit
        return timing

    def dismiss(self, names: Collection[str]) -> None:
        """End these variants' processes, and forget their set-ups. A shared process ends too: it holds their code."""
        names = self.quarters.housemates(names) if self.quarters else names
        for ready in self._ready.values():
            for key in [key for key in ready if key[0] in names]:
                del ready[key]
        if self.quarters:
            self.quarters.end(list(names))

    def draw_ahead(self) -> None:
        """Draw the unseen inputs that the next audit will want, while nobody is waiting."""
        for bench in self._benches.values():
            for kept in bench.unseen if bench.case else ():
                # If drawing ahead fails, the audit draws for itself and handles the error.
                with contextlib.suppress(KernelrankError):
                    bench.unseen[kept] = bench.draw_unseen(kept)
