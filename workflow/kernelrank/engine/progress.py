"""How far a task's variants have been checked: taking them further, and storing each step with what it read."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path

from kernelrank.analysis import fragility
from kernelrank.engine import advice, building
from kernelrank.engine.faults import may_be_crowding
from kernelrank.engine.host import Storage
from kernelrank.engine.link import Link
from kernelrank.engine.session import Session
from kernelrank.engine.task import Task, Unfit
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import DISAGREEMENT
from kernelrank.store import current, layout, learning
from kernelrank.store.points import Facts
from kernelrank.support import ticker


class Progress:
    def __init__(
        self, task: Task, entries: Mapping[str, Storage], link: Link, planner: learning.Planner, saves_later: bool
    ) -> None:
        self.task, self.entries, self.link, self._planner, self._saves_later = task, entries, link, planner, saves_later
        self.study = task.study  # with all its sizes
        self.checks = {name: entry.store.check(task.study.variants[name]) for name, entry in entries.items()}
        self._unsaved: dict[str, set[str]] = {}  # variant -> points
        self._has_run: set[str] = set()
        for name, check in self.checks.items():
            task.failures[name] = {label: point.failure for label, point in check.points.items() if point.failure}
            for size, message in check.unfit.items():
                task.note(Unfit(size, message, name))
            self._conclude(name)

    def _sizes(self) -> list[str]:
        study = self.study
        return [*(study.check_sizes if study.problem else ()), *study.by_size(list(study.sizes))]

    def _pending(self, name: str, size: str) -> list[str]:
        check = self.checks[name]
        return [
            label
            for label in check.passing
            if size not in check.points[label].passed_sizes and self._runs(name, label, size)
        ]

    def _runs(self, name: str, label: str, size: str) -> bool:
        study, variant = self.study, self.study.variants[name]
        if size in self.checks[name].unfit or size not in (*variant.sizes, *study.check_sizes):
            return False
        return variant.runs_at(variant.labelled_points[label], (study.sizes | study.check_sizes)[size])

    def is_pending(self, name: str) -> bool:
        return any(self._pending(name, size) for size in self._sizes())

    def _conclude(self, name: str) -> None:
        """What its timing must know."""
        check, variant = self.checks[name], self.study.variants[name]
        self.task.prepares[name] = check.prepares
        if (check.opens_files or variant.starts_programs) and not self.is_pending(name):
            self.task.unfollowed.add(name)
        fragile = {
            label: found for label in check.passing if (found := fragility.breakages(self.checks, name, [label]))
        }
        sound = [label for label in check.passing if label not in fragile]
        is_spared = all(any(self._runs(name, label, size) for label in sound) for size in variant.sizes)
        for label, found in fragile.items() if is_spared and not self.is_pending(name) else ():
            self.task.fail(name, label, Failure("fragile", fragility.message(variant, found)))

    def check(self, names: list[str], sizes: list[str] | None = None) -> None:
        """Size by size, so that each case is drawn once. One that sets another's tolerance goes first."""
        task = self.task
        self.note_run(names)
        yardsticks = {each for variant in self.study.variants.values() for each in variant.yardsticks}
        for name in names:
            folder = self.entries[name].store.folder
            if folder and not any(each.check for each in self.entries[name].store.points.values()):
                shutil.rmtree(Path(folder, layout.COMPILED), ignore_errors=True)  # of a run that was killed
        for size in self._sizes() if sizes is None else sizes:
            for name in sorted(names, key=lambda name: name not in yardsticks):
                labels = self._pending(name, size)
                if set(labels) & set(task.alive(name)) and size not in task.unfit.get(name, {}):
                    ticker.say(f"checking {name}" + f" at size {size}" * bool(self.study.problem))
                    self.checks[name] = (
                        self.link.run(Session.check, task, size, name, labels, self.checks[name]) or self.checks[name]
                    )
                self.record(name, labels, size)
        for name in names:
            if sizes is None:
                self._advise(name)
            self._conclude(name)

    def _advise(self, name: str) -> None:
        """On one point of a variant that has none left, since that costs a check of its own."""
        task, failures = self.task, self.task.failures.get(name, {})
        labels = [label for label, failure in failures.items() if failure.allowance]
        for label in labels:
            if label == labels[0] and not task.alive(name):
                ticker.say(f"trying a wider tolerance on {name}")
                sizes = [size for size in self._sizes() if self._runs(name, label, size)]
                failures[label] = advice.advised(self.link, task, name, label, failures[label], sizes)
            failures[label] = dataclasses.replace(failures[label], allowance=None)
        self.record(name, labels)

    def record(self, name: str, labels: list[str], size: str | None = None) -> None:
        """Make the failures of these points, and the loss of this size, part of the check."""
        check = self.checks[name]
        if labels and size and (message := self.task.unfit.get(name, {}).get(size)):
            check.unfit[size] = message
        for label in labels:
            check.points[label].failure = self.task.failures.get(name, {}).get(label)
        if labels:
            self._unsaved.setdefault(name, set()).update(labels)
            if not self._saves_later:
                self._save(name)

    def keep_certain_failures(self) -> None:
        for name, points in self.task.failures.items():
            self.record(
                name,
                [
                    label
                    for label in self.checks[name].passing
                    if label in points and not may_be_crowding(points[label])
                ],
            )
        self.save()

    def note_run(self, names: list[str]) -> None:
        self._has_run.update(names)

    def save(self) -> None:
        for name in self._has_run:
            self._save(name)

    def _save(self, name: str) -> None:
        """What it read comes first, so that a kill leaves no result without it."""
        store, variant, check = self.entries[name].store, self.study.variants[name], self.checks[name]
        if store.folder and (seen := self.link.take_accesses(name)):
            for other in variant.yardsticks:
                seen.update(self.link.of_variant(other))
            current.add(
                store.folder, learning.learn(variant, seen, building.owners(self.study, variant), self._planner)
            )
        facts = [
            Facts(variant.labelled_points[label], check=check.points[label]) for label in self._unsaved.pop(name, ())
        ]
        for each in facts[:1]:
            each.common = dataclasses.replace(
                check, points={}, warnings=[text for text in check.warnings if text.startswith(DISAGREEMENT)]
            )
        store.add(*facts)

    def later_failures(self) -> dict[str, dict[str, Failure]]:
        """Those that are not a check's."""
        later = {
            name: {label: failure for label, failure in points.items() if label in self.checks[name].passing}
            for name, points in self.task.failures.items()
        }
        return {name: points for name, points in later.items() if points}

    def later_unfit(self) -> dict[str, dict[str, str]]:
        later = {
            name: {size: message for size, message in sizes.items() if size not in self.checks[name].unfit}
            for name, sizes in self.task.unfit.items()
        }
        return {name: sizes for name, sizes in later.items() if sizes}
