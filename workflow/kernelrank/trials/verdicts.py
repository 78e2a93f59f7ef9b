"""One trial after another: which variants to run, beside which, and what they came to."""

import dataclasses
import importlib
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Product
from kernelrank.formats.measurements import Machine
from kernelrank.formats.profile import Measurements
from kernelrank.formats.summary import Description, StudyResult
from kernelrank.kinds import load_studies
from kernelrank.measure.gpu import machine
from kernelrank.planning import current, keys, layout, pruning
from kernelrank.planning.jobs import VariantJob, write_job
from kernelrank.planning.plan import Plan, narrowed
from kernelrank.support.errors import KernelrankError, unknown
from kernelrank.trials import carriers, explaining
from kernelrank.trials.attempts import Attempts
from kernelrank.trials.order import CannotIsolateError, Order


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
    def __init__(self, request: Request, scratch: Path) -> None:
        self._request, self._scratch = request, scratch
        self._warm: carriers.Warm | None = None
        self._can_be_warm = True
        self._planned: dict[str, tuple[Path, VariantJob]] = {}
        self._machines: dict[bool, Machine] = {}
        self._first = True
        self._finalists: dict[str, Variant] = {}

    def load(self) -> Study:
        request = self._request
        study = load_studies(request.config, [request.study])[request.study]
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
        self.settle()
        study, here = self._plan(study)
        attempts, folders = Attempts(study, here), {name: str(folder) for name, (folder, _) in self._planned.items()}
        on_trial = list(dict.fromkeys(self._request.variants)) or self._changed(attempts, folders)
        warming, self._first = self._first and self._request.lasting, False
        best = attempts.best({name: folder for name, folder in folders.items() if name not in on_trial})
        yardsticks = [name for each in on_trial for name in study.variants[each].yardsticks]
        rivals = [name for name in (study.baseline, best, *yardsticks) if name in folders and name not in on_trial]
        jobs = {name: each for name, each in self._planned.items() if name in (*on_trial, *rivals)}
        if not on_trial and not (warming and jobs):
            return None
        winners = {
            name: last.points
            for name in jobs
            if name in rivals and (last := attempts.last.get(name)) and last.folder == folders[name] and last.points
        }
        order = Order(
            study, here, jobs, on_trial, [self._request.size] if self._request.size else list(study.sizes), winners
        )
        measured = self._carry_out(order)
        if self._request.why and on_trial:
            self._profile(order, measured)
        from kernelrank.analysis.judge import judge

        result = judge(
            order.narrowed, measured, "measured", {name: Description(key=job.key) for name, (_, job) in jobs.items()}
        )
        changes = {name: change for name in on_trial if (change := attempts.change(name, result.variants[name]))}
        attempts.remember(result, folders)
        return Verdict(result, on_trial, changes) if on_trial else None

    def _changed(self, attempts: Attempts, folders: dict[str, str]) -> list[str]:
        """The variants that were edited since their last attempt, and in a watch's first trial those that failed."""
        last = {name: attempts.last.get(name) for name in folders}
        return [
            name
            for name, tried in last.items()
            if not tried or tried.folder != folders[name] or (self._first and tried.status != "ok")
        ]

    def _plan(self, study: Study) -> tuple[Study, Machine]:
        keys.forget()
        on_gpu = any(variant.may_use_gpu for variant in study.variants.values())
        here = self._machines[on_gpu] = self._machines.get(on_gpu) or machine.describe(with_gpu=on_gpu)
        plan, self._planned = Plan(here, replays=False), {}
        study = self._searched(plan, study)
        for variant in study.variants.values():
            if not variant.imported and self._request.size in (None, *variant.sizes):
                if variant.always_made:
                    plan.products[study.name, variant.name] = _make(study, variant.name)
                folder, job = plan.add_variant(study, variant)
                self._planned[variant.name] = Path(folder), dataclasses.replace(job, earlier="")
        return study, here

    def _searched(self, plan: Plan, study: Study) -> Study:
        """A search is too slow for every save, so a watch goes on with the finalists of its first."""
        wanted = [*self._request.variants, study.baseline] if self._request.variants else list(study.variants)
        kept = {name: variant for name, variant in study.variants.items() if self._is_kept(variant)}

        def search(folder: str, job: VariantJob) -> None:
            if job.variant.name in wanted and job.variant.name not in kept:
                write_job(folder, job)
                carriers.run_stage("search", Path(folder), aloud=True)

        study = plan.searched(study, search)
        variants = {name: study.variants[name].only(self._finalists[name].points) for name in kept}
        self._finalists |= {name: study.variants[name] for _, name in plan.searches if name not in kept}
        return dataclasses.replace(study, variants=study.variants | variants)

    def _is_kept(self, variant: Variant) -> bool:
        last = self._finalists.get(variant.name)
        return bool(
            last and (last.choices, last.where, last.search) == (variant.choices, variant.where, variant.search)
        )

    def _carry_out(self, order: Order) -> Measurements:
        for folder, job in order.jobs.values():
            write_job(folder, job)
            os.utime(folder)
            pruning.prune(folder.parent)
        if self._warm and not self._warm.fits(order):
            self.close()
        if self._can_be_warm and all(job.variant.uses_buffers for _, job in order.jobs.values()):
            log = layout.trials(order.study.name) / "try.log"
            log.parent.mkdir(parents=True, exist_ok=True)
            self._warm = self._warm or carriers.Warm(order, self._scratch, log, self._request.lasting)
            self._warm.begin(order)
            importlib.import_module("kernelrank.analysis.judge")  # overlaps with the worker's measuring
            try:
                return self._warm.result()
            except KernelrankError as error:
                self.close()
                if not isinstance(error, CannotIsolateError):
                    raise
                self._can_be_warm = False
        return carriers.through_stages(order, self._scratch)

    def _profile(self, order: Order, measured: Measurements) -> None:
        self.settle()
        for name, (folder, job) in order.jobs.items():
            if "parse" in job.needs:
                for stage in layout.FOLLOWED:
                    carriers.run_stage(stage, folder)
                measured.profiles[name] = explaining.profiles(folder, job, measured.timing)

    def settle(self) -> None:
        if self._warm:
            self._warm.settle()

    def watched(self) -> list[str]:
        """The files on which a verdict depends."""
        self.settle()
        wanted = self._request.variants
        jobs = [each for name, each in self._planned.items() if not wanted or name in (*wanted, each[1].study.baseline)]
        paths = [path for each in jobs for path in current.watched_paths(*each)]
        return list(dict.fromkeys([self._request.config, *paths, *(self._warm.problem_files if self._warm else ())]))

    def close(self) -> None:
        if self._warm:
            self._warm.close()
        self._warm = None


def _make(study: Study, name: str) -> Product:
    variant = study.variants[name]
    folder = Path(layout.folder(layout.PRODUCT_FOLDER, uuid.uuid4().hex[:16], study.name, name))
    write_job(folder, VariantJob(label=f"{study.name}/{name}", study=narrowed(study, variant)))
    carriers.run_stage("make", folder)
    pruning.prune(folder.parent, keep=1)
    return current.last_product(study, variant)
