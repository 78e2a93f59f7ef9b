"""A study's measurements, and the times that follow from them for variants that have not failed."""

import functools
import math

from kernelrank.analysis import fairness, fitting, footing, fragility, statistics
from kernelrank.analysis.statistics import Estimate
from kernelrank.config.model import STEADY, Study
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Samples, Shapes, Work
from kernelrank.formats.profile import Measurements, Profile

# Two processes on one GPU can read the same kernel differently by this much, in every round and at every size.
PROCESS_OFFSET_MS, GRAPH_OFFSET_MS = 0.0003, 0.0001


class Standings:
    def __init__(self, study: Study, measured: Measurements) -> None:
        self.study, self.measured = footing.shared(fitting.fitted(study, measured), measured.timing), measured
        self._times: dict[tuple[str, str, str], Estimate | None] = {}
        self._objections: dict[str, str] = {}

    def failures(self, name: str) -> dict[str, Failure]:
        """By point, whether it failed in its build, its check or while it was timed."""
        if self.study.variants[name].imported:
            failure = self.measured.profiles[name].failure
            return {"": failure} if failure else {}
        checked = {label: point.failure for label, point in self.measured.checks[name].points.items() if point.failure}
        return self.measured.timing.failures.get(name, {}) | checked

    def samples(self, name: str, size: str) -> Samples | None:
        timing = self.measured.timing.sizes.get(size)
        samples = timing.variants.get(name) if timing and size in self.study.variants[name].sizes else None
        fits = size not in fitting.unfit(self.measured, name)
        return samples if samples and fits and samples.point not in self.failures(name) else None

    def imported(self, name: str) -> Profile | None:
        parts = self.measured.profiles[name].parts if self.study.variants[name].imported else []
        return parts[0].profile if parts else None

    def time(self, name: str, size: str, clock: str | None = None) -> Estimate | None:
        """In ms."""
        key = name, size, clock or self.study.clock_of(name)
        if key not in self._times:
            if profile := self.imported(name):
                busy_ns = profile.busy_ns if size in self.study.variants[name].sizes else None
                self._times[key] = Estimate(busy_ns / 1e6) if busy_ns else None
            else:
                samples, self._times[key] = self.samples(name, size), None
                if samples and (rounds := samples.on(key[2])):
                    measured = statistics.median(rounds, f"{size}{samples.age or ''}")
                    share, offset_ms = samples.spread.get(key[2], (0.0, 0.0))
                    measured = statistics.in_any_run(measured, math.hypot(share, offset_ms / measured.value), name)
                    self._times[key] = statistics.drifted(measured, samples.drift, samples.age)
        return self._times[key]

    def comparable_time(self, name: str, size: str | None, clock: str | None = None) -> Estimate | None:
        """The time at one size, or the Final; None also for a time from another machine, or one that is not fair."""
        sizes = [size] if size else self.study.final_sizes
        known = {each: time for each in sizes if (time := self.time(name, each, clock))}
        ranked = len(known) == len(sizes) and self.is_comparable(name) and not self.objection(name)
        return statistics.combined(known, self.study.final) if ranked else None

    def objection(self, name: str) -> str:
        if name not in self._objections:
            self._objections[name] = fairness.objection(self.study, self.measured, name)
        return self._objections[name]

    def fragility(self, name: str) -> str:
        """What breaks a point of it that was timed; empty if nothing does."""
        labels = dict.fromkeys(each.point for size in self.study.sizes if (each := self.samples(name, size)))
        found = fragility.breakages(self.measured.checks, name, labels)
        return fragility.message(self.study.variants[name], found) if found else ""

    def selected(self) -> str | None:
        """The fastest that is neither fragile, a peer nor the baseline, or else the baseline."""
        study = self.study
        finals = {name: time.value for name in study.variants if (time := self.comparable_time(name, None))}
        finals = {name: value for name, value in finals.items() if not self.fragility(name)}
        candidates = [name for name in finals if name != study.baseline and not study.variants[name].peer]
        return min(candidates, key=finals.__getitem__, default=study.baseline if study.baseline in finals else None)

    def gpu_of(self, name: str) -> str | None:
        profile = self.imported(name)
        return profile.gpu if profile else self.measured.timing.machine.gpu

    @functools.cached_property
    def reference(self) -> str | None:
        """The variant whose machine the ranking is for."""
        names = [self.study.baseline, *self.study.variants]
        timed = [name for name in names if any(self.time(name, size) for size in self.study.sizes)]
        if timed and self.imported(timed[0]) and not self.gpu_of(timed[0]):
            return next((name for name in timed if self.imported(name) and self.gpu_of(name)), timed[0])
        return next(iter(timed), None)

    def is_comparable(self, name: str) -> bool:
        """Traces that do not name their GPU are taken at the user's word, among traces."""
        if self.reference is None or self.study.clock_of(name) != self.study.rank_by:
            return False
        traces = [self.imported(each) is not None for each in (name, self.reference)]
        gpu, wanted = self.gpu_of(name), self.gpu_of(self.reference)
        return not any(traces) or (all(traces) if gpu is None else gpu == wanted)

    def noise_floor(self, size: str | None) -> float | None:
        """How far the same variant, timed twice in the same rounds, is from itself."""
        firsts, twins = {}, {}
        for each in [size] if size else self.study.final_sizes:
            timing, clock = self.measured.timing.sizes.get(each), self.study.rank_by
            first = timing.variants.get(timing.twin_of or "") if timing else None
            if timing and timing.twin and timing.twin.on(clock) and first and first.on(clock):
                firsts[each], twins[each] = (
                    statistics.median(own.on(clock), each).value for own in (first, timing.twin)
                )
        return abs(self.study.final(twins) / self.study.final(firsts) - 1) if firsts else None

    @property
    def tie_ms(self) -> float | None:
        """The offset that two processes may have. One twin shows it only by chance, so it always counts."""
        offset_ms = GRAPH_OFFSET_MS if self.study.rank_by == STEADY else PROCESS_OFFSET_MS
        return offset_ms if self.measured.timing.own_processes > 1 else None

    def margin(self, size: str | None) -> float:
        """The least difference that separates two ranks."""
        least, offset = {}, self.tie_ms or 0.0
        for each in [size] if size else self.study.final_sizes:
            times = (self.comparable_time(name, each) for name in self.study.variants)
            least[each] = min((time.value for time in times if time), default=math.inf)
        if self.study.calls and not size:
            share = offset / self.study.final(least)
        else:
            share = sum(offset / ms for ms in least.values()) / max(len(least), 1)
        return max(self.study.tie, self.noise_floor(size) or 0.0, share)

    @functools.cached_property
    def shapes(self) -> dict[str, Shapes]:
        found = {size: shapes for check in self.measured.checks.values() for size, shapes in check.shapes.items()}
        return {size: found[size] for size in self.study.by_size(list(self.study.sizes)) if size in found}

    def work(self, size: str) -> Work:
        return self.shapes[size].work if size in self.shapes else Work()
