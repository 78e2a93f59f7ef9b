"""The last attempt at each variant, whether `try` or the report made it."""

import contextlib
import dataclasses
import statistics
import time

from kernelrank.config.model import COLD, TIMESTAMPS, Study
from kernelrank.formats.measurements import Machine
from kernelrank.formats.summary import StudyResult, VariantResult
from kernelrank.formats.trials import Trials, Tried
from kernelrank.stages.jobs import StudyJob, read_job
from kernelrank.store import layout
from kernelrank.support import digests, serial
from kernelrank.support.errors import KernelrankError

FILE = "last.json"


class Attempts:
    def __init__(self, study: Study, machine: Machine) -> None:
        self._study, self._path = study, layout.trials(study.name) / FILE
        # Times of another card, clock or size say nothing about these.
        on_adapter = [each for each in study.variants.values() if TIMESTAMPS in each.clocks]
        self._adapter = str(on_adapter[0].toolchain()) if on_adapter else ""
        self._setting = digests.digest(machine.gpu, machine.cpu, study.rank_by, study.sizes, self._adapter)
        self.last: dict[str, Tried] = {}
        with contextlib.suppress(KernelrankError):  # there is none yet
            saved = serial.load(self._path, Trials)
            self.last = saved.variants if saved.setting == self._setting else {}
        with contextlib.suppress(KernelrankError, OSError):
            self._add_report(machine)

    def _add_report(self, machine: Machine) -> None:
        link = layout.current_verdict(self._study.name)
        at = link.lstat().st_mtime
        if all(name in self.last and self.last[name].at > at for name in self._study.variants):
            return
        job = read_job(link, StudyJob)
        same = (job.study.rank_by, job.study.sizes) == (self._study.rank_by, self._study.sizes)
        if same and job.origin == "measured" and job.machine.gpu in (None, machine.gpu):
            result = serial.load(layout.output("judge", link), StudyResult)
            for name, variant in result.variants.items():
                if variant.adapter in self._adapter and (name not in self.last or self.last[name].at < at):
                    self._note(name, job.variants[name].folder, variant, at, result.rank_by)
        for name in self._study.variants.keys() - self.last.keys():  # so that the report is not read again
            self.last[name] = Tried("", time.time(), "not_measured")

    def _note(self, name: str, folder: str, variant: VariantResult, at: float, clock: str) -> None:
        tried = Tried(folder, at, variant.status)
        if variant.sizes:
            sizes_ms = {size: each.median_ms for size, each in variant.sizes.items()}
            whole = variant.final_ms and set(self._study.final_sizes) <= sizes_ms.keys()
            final_ms = self._study.final({size: sizes_ms[size] for size in self._study.final_sizes}) if whole else None
            earlier = self.last.get(name, tried)
            if (earlier.folder, earlier.clock) == (folder, clock) and not whole:  # only some sizes were timed again
                final_ms, sizes_ms = earlier.final_ms, earlier.sizes_ms | sizes_ms
            points = list(dict.fromkeys(each.point for each in variant.sizes.values())) if whole else []
            tried = Tried(folder, at, variant.status, final_ms, sizes_ms, points, clock)
        elif name in self.last:
            tried = dataclasses.replace(tried, sizes_ms=self.last[name].sizes_ms, clock=self.last[name].clock)
        self.last[name] = tried

    def change(self, name: str, variant: VariantResult) -> float | None:
        """Its time now over its time then, at the sizes that both attempts have."""
        then, clock = (self.last[name].sizes_ms, self.last[name].clock) if name in self.last else ({}, "")
        now = {
            size: at.clocks_ms.get(clock, 0 if COLD in at.clocks_ms else at.median_ms)
            for size, at in variant.sizes.items()
        }
        ratios = [each / then[size] for size, each in now.items() if each and size in then]
        return statistics.geometric_mean(ratios) if ratios else None

    def best(self, folders: dict[str, str]) -> str | None:
        """Among these variants, the fastest that has not changed since."""
        finals = {
            name: tried.final_ms
            for name, tried in self.last.items()
            if tried.final_ms and folders.get(name) == tried.folder and not self._study.variants[name].peer
        }
        return min(finals, key=finals.__getitem__, default=None)

    def remember(self, result: StudyResult, folders: dict[str, str]) -> None:
        for name, variant in result.variants.items():
            self._note(name, folders[name], variant, time.time(), result.rank_by)
        serial.save(self._path, Trials(self._setting, self.last))
