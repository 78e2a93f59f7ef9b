"""`kernelrank try`, one trial after another: which variants to run, beside which, and what they came to."""

import dataclasses
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.device import claims, machine
from kernelrank.engine import fork_server, preloading
from kernelrank.engine.building import Builder
from kernelrank.engine.link import RemoteLink
from kernelrank.engine.measuring import Engine
from kernelrank.engine.sizes import BRISK
from kernelrank.formats.builds import Product
from kernelrank.formats.measurements import Machine
from kernelrank.formats.profile import Measurements
from kernelrank.formats.summary import Description, StudyResult
from kernelrank.stages import build, measure
from kernelrank.stages.attempts import Attempts
from kernelrank.stages.capture import captured_studies
from kernelrank.stages.jobs import StudyJob, VariantJob, write_job
from kernelrank.stages.plan import Plan, narrowed
from kernelrank.store import current, keys, layout, pruning
from kernelrank.store.owners import Owners
from kernelrank.support import digests, serial, ticker
from kernelrank.support.errors import KernelrankError, unknown


@dataclass(frozen=True)
class Request:
    config: str
    study: str
    variants: Sequence[str] = ()  # none: those that have changed
    size: str | None = None
    why: bool = False
    lasting: bool = False  # more trials will follow


@dataclass(frozen=True)
class Verdict:
    result: StudyResult
    on_trial: list[str]
    changes: dict[str, float] = field(default_factory=dict)  # each one's time over that of its last attempt


class Trials:
    def __init__(self, request: Request) -> None:
        self._request, self._log = request, layout.trials(request.study) / "try.log"
        self._engine: Engine | None = None
        self._builder: Builder | None = None
        self._engine_fits: object = None  # what it was started for
        self._job: StudyJob | None = None
        self._said: set[str] = set()  # the warnings that a watch gives only once
        self._machines: dict[bool, Machine] = {}
        self._first, self._edited = True, list[str]()
        self._finalists: dict[str, Variant] = {}

    def load(self) -> Study:
        request = self._request
        study = captured_studies(request.config, request.study)[request.study]
        if study.broken:
            raise KernelrankError(f"{study.name}: {study.broken}")
        if request.size is not None and request.size not in study.sizes:
            raise KernelrankError(f"{study.name}: {unknown('size', request.size, study.sizes)}")
        for name in request.variants:
            if name not in study.variants:
                raise KernelrankError(f"{study.name}: {unknown('variant', name, study.variants)}")
            if study.variants[name].imported:
                raise KernelrankError(f"{study.name}: {name} was measured elsewhere, and cannot be run")
            if request.size not in (None, *study.variants[name].sizes):
                raise KernelrankError(f"{study.name}: {name} does not run at size {request.size}")
        return study

    def next(self, study: Study) -> Verdict | None:
        """None if no variant was named and none has changed."""
        request, plan = self._request, self._plan(study)
        job = self._job = plan.add_variants(study)
        runnable = [
            name
            for name, each in job.study.variants.items()
            if not each.imported and request.size in (None, *each.sizes)
        ]
        attempts, folders = Attempts(job.study, job.machine), {name: job.variants[name].folder for name in runnable}
        on_trial = list(dict.fromkeys(request.variants)) or self._changed(attempts, folders)
        warming, self._first = self._first and request.lasting, False
        best = attempts.best({name: folder for name, folder in folders.items() if name not in on_trial})
        names = [name for name in runnable if name in (*on_trial, job.study.baseline, best)]
        names += [each for name in names for each in job.study.variants[name].yardsticks if each not in names]
        if not on_trial and not (warming and names):
            return None
        job = dataclasses.replace(job, variants={name: each for name, each in job.variants.items() if name in names})
        # A rival's sweep is not run again.
        won = {
            name: last.points
            for name in names
            if name not in on_trial and (last := attempts.last.get(name)) and last.folder == folders.get(name)
        }
        with ticker.running(f"try {study.name}"):
            study, measured = self._measure(plan, job, won)
            if request.why and on_trial and job.gpus:
                self._explain(job, study, measured)
        from kernelrank.analysis.doubts import NOT_AWKWARD
        from kernelrank.analysis.judge import judge

        result = judge(study, measured, "measured", {name: Description(key=job.variants[name].key) for name in names})
        result.warnings = [text for text in result.warnings if text not in self._said]
        self._said.update(text for text in result.warnings if on_trial and text.startswith(NOT_AWKWARD))
        changes = {name: change for name in on_trial if (change := attempts.change(name, result.variants[name]))}
        attempts.remember(result, {name: each.folder for name, each in job.variants.items()})
        self._edited = [name for name in on_trial if name in job.live]
        return Verdict(result, on_trial, changes) if on_trial else None

    def _changed(self, attempts: Attempts, folders: dict[str, str]) -> list[str]:
        """The variants that were edited since their last attempt, and in a watch's first trial those that failed."""
        last = {name: attempts.last.get(name) for name in folders}
        return [
            name
            for name, tried in last.items()
            if not tried or tried.folder != folders[name] or (self._first and tried.status != "ok")
        ]

    def _plan(self, study: Study) -> Plan:
        keys.forget()
        fork_server.for_libraries([])  # it starts while the plan is made
        on_gpu = any(variant.may_use_gpu for variant in study.variants.values())
        here = self._machines[on_gpu] = self._machines.get(on_gpu) or machine.describe(with_gpu=on_gpu)
        made = {(study.name, name): _make(study, each) for name, each in study.variants.items() if each.always_made}
        return Plan(here, replays=False, products=made)

    def _measure(self, plan: Plan, job: StudyJob, won: dict[str, list[str]]) -> tuple[Study, Measurements]:
        """Returns the study with only these variants and the sizes that were timed."""
        for libraries in preloading.of_study(job.study, job.live, bool(job.gpus)):
            fork_server.for_libraries(libraries)
        engine, builder = self._engine_for(job)
        for placed in job.variants.values():
            write_job(placed.folder, plan.jobs[placed.folder])
            for folder in (placed.folder, placed.store):
                os.makedirs(folder, exist_ok=True)
                os.utime(folder)
                pruning.prune(Path(folder).parent)
            if not layout.output("build", placed.folder).exists():
                ticker.say(f"building {plan.jobs[placed.folder].label}")
                build.build(Path(placed.folder), builder)
        study, running = job.study, measure.entries(job, self._log)
        for name in running:
            variant = study.variants[name]
            if variant.search:  # too slow for every save, so a watch goes on with the finalists of its first
                last = self._finalists.get(name)
                is_kept = last and (last.choices, last.where, last.search) == (
                    variant.choices,
                    variant.where,
                    variant.search,
                )
                finalists = (
                    last.points if last and is_kept else measure.searched(job, engine, builder, running, name).finalists
                )
                variant = self._finalists[name] = variant.only(finalists)
                builder.build(study, variant, running[name].store)
            points = [variant.labelled_points[label] for label in won.get(name, ()) if label in variant.labelled_points]
            study = study.with_variant(variant.only(points) if points and variant.is_sweep else variant)
        sizes = [self._request.size] if self._request.size else list(study.sizes)
        measured = engine.measure(study, running, BRISK, sizes=sizes)
        measured.checks = {
            name: measured.checks.get(name) or measure.not_run(each) for name, each in job.variants.items()
        }
        return _narrowed(study, list(job.variants), sizes), measured

    def _engine_for(self, job: StudyJob) -> tuple[Engine, Builder]:
        """It stays until the problem, or anything that that has read, changes."""
        study = job.study
        fits = [study.problem, study.sizes, study.check_sizes, study.rank_by, study.dialect, job.machine, job.gpus]
        if fits != self._engine_fits or any(
            digests.version(path) != was for path, was in self._problem_files().items()
        ):
            self.close()
        self._log.parent.mkdir(parents=True, exist_ok=True)
        self._log.write_bytes(b"")
        host = dataclasses.replace(measure.host(job, self._log), lasting=self._request.lasting, outlives_problem=False)
        self._engine = self._engine or Engine(host)
        self._builder, self._engine_fits = self._builder or Builder(job.arch, job.planner, self._log), fits
        return self._engine, self._builder

    def _problem_files(self) -> dict[str, str | None]:
        link, owners = self._engine and self._engine.link, Owners.shared(None)
        return {
            path: access.before
            for path, access in (link.shared.paths.items() if isinstance(link, RemoteLink) else ())
            if access.uses <= {"read", "probe"}
            and "read" in access.uses
            and access.before != digests.FOLDER
            and owners.identify(path)[1] == "user"
        }

    def _explain(self, job: StudyJob, study: Study, measured: Measurements) -> None:
        """With counters whether or not the study asks for them, and so in a folder that the workflow does not use."""
        from kernelrank.stages import parse, profile
        from kernelrank.stages.judge import as_measured

        if self._engine:
            self._engine.settle()
        if not self._request.lasting:
            self.close()  # the profilers may need its memory
        study, own = as_measured(study, measured), f"why-{digests.digest(self._request.size)}"
        counted = {name: dataclasses.replace(each, counters=True) for name, each in study.variants.items()}
        folders = {
            name: Path(
                job.variants[name].folder, own if self._request.size or not study.variants[name].counters else ""
            )
            for name in job.live
        }
        job = dataclasses.replace(job, profile_seats=claims.seats_on(job.machine))
        for name, capture in profile.capture_all(
            job, dataclasses.replace(study, variants=counted), measured, folders
        ).items():
            measured.profiles[name] = parse.of_capture(capture, study.largest_size(study.variants[name]))

    def settle(self) -> None:
        """What can wait until the verdict is out."""
        if self._engine and self._request.lasting:
            self._engine.expect(self._edited)
        elif self._engine:
            self._engine.settle()
        self._edited = []

    def watched(self) -> list[str]:
        """The files on which a verdict depends."""
        paths, job, wanted = [self._request.config, *self._problem_files()], self._job, self._request.variants
        for name, variant in job.study.variants.items() if job else ():
            if job and (not wanted or name in (*wanted, job.study.baseline)):
                paths += [
                    *keys.named_files(job.study, variant),
                    *sorted(current.watched_paths(job.variants[name].store)),
                ]
        return list(dict.fromkeys(paths))

    def close(self) -> None:
        if self._engine and self._builder:
            self._engine.close()
            self._builder.close()
        self._engine = self._builder = None


def _narrowed(study: Study, names: list[str], sizes: list[str]) -> Study:
    variants = {
        name: dataclasses.replace(variant, sizes=[size for size in variant.sizes if size in sizes])
        for name, variant in study.variants.items()
        if name in names
    }
    return dataclasses.replace(
        study,
        variants=variants,
        sizes={size: study.sizes[size] for size in sizes},
        final_sizes=[size for size in study.final_sizes if size in sizes] or sizes,
        baseline=study.baseline if study.baseline in variants else next(iter(variants)),
        targets=[],
    )


def _make(study: Study, variant: Variant) -> Product:
    folder = Path(layout.folder(layout.PRODUCT_FOLDER, uuid.uuid4().hex[:16], study.name, variant.name))
    write_job(folder, VariantJob(label=f"{study.name}/{variant.name}", study=narrowed(study, variant)))
    build.make(folder)
    pruning.prune(folder.parent, keep=1)
    return serial.load(layout.output("make", folder), Product)
