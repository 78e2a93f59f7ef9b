"""Which process each variant runs in."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path

from kernelrank.config.variant import Variant
from kernelrank.measure.gpu.device import device
from kernelrank.measure.preloading import MODULES
from kernelrank.measure.worker.nursery import Nursery
from kernelrank.measure.worker.remote import Process

# A context with torch's libraries takes up to this much of the card, and all may take this share of what was free.
CONTEXT_BYTES, CONTEXT_SHARE = 750 * 10**6, 0.5


def runs_apart(variant: Variant) -> bool:
    """Whether it gets a process of its own. A plain kernel cannot spoil a process, and a program is one."""
    return variant.runs_host_code and variant.uses_buffers


class Quarters:
    def __init__(self, nursery: Nursery, log: Path, for_kernels_too: bool = False) -> None:
        """A process that outlives many edits must not run even a plain kernel itself, and lose its context to it."""
        self._nursery, self._log, self._for_kernels_too = nursery, log, for_kernels_too
        self._spares: list[Process] = []
        self._warms_spares = True
        self._processes: dict[tuple[str, bool], Process] = {}  # by variant, and whether it is the twin's
        self.most_on_gpu = 0

    @property
    def _living(self) -> list[Process]:
        return [process for process in dict.fromkeys([*self._processes.values(), *self._spares]) if process.alive]

    @property
    def is_shared(self) -> bool:
        """Whether some variants have to share a process."""
        living = [process for process in self._processes.values() if process.alive]
        return len(set(living)) < len(living)

    def hosts(self, variant: Variant) -> bool:
        return runs_apart(variant) or (self._for_kernels_too and variant.uses_buffers)

    def houses(self, variant: Variant) -> bool:
        """Whether its process is running already."""
        return self._processes.get((variant.name, False)) in self._living

    def keep_spares(self, sides: Sequence[bool]) -> None:
        """Start processes for variants that are yet to come. Each of `sides` says whether one is on the GPU."""
        warmed = list(MODULES) if self._warms_spares else []
        for gpu in set(sides):
            missing = sides.count(gpu) - sum(spare.gpu == gpu for spare in self._spares)
            self._spares += [Process(self._nursery, gpu, self._log, warmed) for _ in range(missing)]

    def warm_spares(self, allowed: bool) -> None:
        """Whether spare processes may start their libraries. If not, those that have done so end."""
        self._warms_spares = allowed
        for spare in [spare for spare in self._spares if spare.warmed and not allowed]:
            self._spares.remove(spare)
            spare.end()

    def process(self, variant: Variant, twin: bool = False, warmed: Collection[str] = ()) -> Process:
        """This variant's process. One that has to be started is not waited for."""
        known = self._processes.get((variant.name, twin))
        if known is None or not known.alive:
            on_gpu = [process for process in self._living if process.gpu]
            if known := next((spare for spare in self._spares if spare.gpu == variant.uses_cupy), None):
                self._spares.remove(known)
            elif variant.uses_cupy and not self._has_room_beside(len(on_gpu)):
                known = on_gpu[len(self._processes) % len(on_gpu)]
            else:
                known = Process(self._nursery, variant.uses_cupy, self._log, warmed)
                self.most_on_gpu = max(self.most_on_gpu, len(on_gpu) + variant.uses_cupy)
            self._processes[variant.name, twin] = known
        return known

    @functools.cached_property
    def _free_bytes(self) -> int:
        """Before the first process starts. CUDA is asked, since NVML does not answer in a fork of its user."""
        return int(device().runtime.memGetInfo()[0])

    def _has_room_beside(self, contexts: int) -> bool:
        return contexts * CONTEXT_BYTES <= CONTEXT_SHARE * self._free_bytes

    def housemates(self, variants: Collection[str]) -> set[str]:
        """These variants, and those that share a process with one of them."""
        theirs = {process for (name, _), process in self._processes.items() if name in variants}
        return {*variants, *(name for (name, _), process in self._processes.items() if process in theirs)}

    def wait_until_ready(self) -> None:
        for process in self._living:
            process.wait_until_ready()

    def blocks_in_use(self) -> set[str]:
        return {name for process in self._living for name in process.blocks_in_use()}

    def end(self, variants: Sequence[str] | None = None) -> None:
        """End these variants' processes, or all."""
        staying = {
            process for (name, _), process in self._processes.items() if variants is not None and name not in variants
        }
        staying |= set(self._spares if variants is not None else ())
        leaving = [process for process in self._living if process not in staying]
        for process in leaving:
            process.kill()
        for process in leaving:
            process.end()
