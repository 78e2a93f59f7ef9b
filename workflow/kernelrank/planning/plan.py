"""Studies to jobs. Each job's folder is named by a hash of all that it depends on, its inputs' folders included."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats import history, recording
from kernelrank.formats.builds import Failure, Product
from kernelrank.formats.measurements import Machine
from kernelrank.formats.recording import Recording
from kernelrank.formats.searches import Search
from kernelrank.formats.summary import Origin
from kernelrank.measure.gpu.machine import cupy_problem
from kernelrank.planning import keys, layout, release
from kernelrank.planning.again import Again
from kernelrank.planning.jobs import Job, Mode, PagesJob, StudyJob, VariantJob
from kernelrank.planning.reuse import caveats, folders, portable, sweeps, variables
from kernelrank.planning.reuse.present import Present
from kernelrank.support import digests, serial, tools

# With no GPU and no recording to go by, kernels are compiled for this one.
DEFAULT_ARCH = "sm_90"

Products = dict[tuple[str, str], Product]  # by study and variant


@dataclass
class Plan:
    machine: Machine
    on_cluster: bool = False
    replays: bool = True  # whether a recording may stand in for a GPU
    seats: int = 1
    products: Products = field(default_factory=dict)
    jobs: dict[str, Job] = field(default_factory=dict)  # by folder
    searches: dict[tuple[str, str], str] = field(default_factory=dict)  # the folders of those that are finished
    again: Again = field(default_factory=Again)
    now: Present = field(default_factory=Present)

    def add_report(self, studies: dict[str, Study]) -> str:
        """Plan everything, and return the folder of the pages."""
        verdicts = {name: self._add_study(self.placed(study)) for name, study in studies.items()}
        folder = layout.folder(
            layout.PAGES_FOLDER, digests.digest(verdicts, release.code("render"), release.templates())
        )
        needs = {"render": [str(layout.output("judge", verdict)) for verdict in verdicts.values()]}
        ledgers = [job.ledger for job in self.jobs.values() if isinstance(job, VariantJob) and job.ledger]
        used = [*self.jobs, *self.searches.values(), *ledgers, folder]
        self.jobs[folder] = PagesJob(needs=needs, studies=verdicts, folders=used)
        return folder

    @property
    def outputs(self) -> list[str]:
        return [
            str(layout.output(stage, folder, job.parser)) for folder, job in self.jobs.items() for stage in job.needs
        ]

    def placed(self, study: Study) -> Study:
        """The study as it runs on this machine."""
        return study if self.machine.gpu or self.on_cluster or self._source(study)[1] else study.without_gpu()

    def searched(self, study: Study, run: Callable[[str, VariantJob], None]) -> Study:
        """With each search's finalists as its points. `run` carries out one that is not finished, if it will."""
        study, variants = self.placed(study), dict[str, Variant]()
        machine, saved = self._source(study)
        for variant in (variant for variant in study.variants.values() if variant.search):
            job, _ = self._keyed_job(study, variant, machine, saved)
            if saved and job.mode == "recorded":
                variants[variant.name] = variant.only(saved.finalists[variant.name])
            elif job.mode == "live":
                key = digests.digest(job.ledger, job.key)
                folder = layout.folder(layout.SEARCH_FOLDER, key, study.name, variant.name)
                run(folder, job)
                if (output := layout.output("search", folder)).exists():
                    self.searches[study.name, variant.name] = folder
                    variants[variant.name] = variant.only(serial.load(output, Search).finalists)
        return dataclasses.replace(study, variants=study.variants | variants)

    def add_variant(self, study: Study, variant: Variant) -> tuple[str, VariantJob]:
        job, setting = self._keyed_job(study, variant, *self._source(study))
        key = digests.digest(job.key, *setting, *([variant.points] if variant.search else []))
        planned = layout.folder(layout.VARIANT_FOLDER, key, study.name, variant.name)
        folder = folders.choose(planned, layout.VARIANT_STAGES, self.now)
        if job.ledger and not (self.again.retry or study.name in self.again.remeasure or variant.always_made):
            job.earlier = sweeps.earlier(job.ledger, folder, self.now)
        job.needs = _variant_needs(job, folder)
        self.jobs[folder] = job
        return folder, job

    def _keyed_job(
        self, study: Study, variant: Variant, machine: Machine, saved: Recording | None
    ) -> tuple[VariantJob, list[object]]:
        """The variant's job, with what its result depends on besides its portable key."""
        job = self._variant_job(study, variant, machine, saved)
        context = [job.mode, job.arch, job.product, job.build_failure, job.absence, saved and saved.digest]
        live = [variant.timeout_s, study.rank_by, machine, keys.toolchain(study, variant), release.code("measure")]
        runs_here = job.mode == "live" and not variant.imported
        setting: list[object] = [context, live, runs_here and variables.of_libraries(self.now.environment)]
        if runs_here and variant.is_sweep:
            key = digests.digest(keys.family_key(study, variant), setting)
            job.ledger = folders.choose(
                layout.folder(layout.LEDGER_FOLDER, key, study.name, variant.name), ["check"], self.now
            )
        return job, setting

    def _source(self, study: Study) -> tuple[Machine, Recording | None]:
        """As much of this machine as the study uses, and the recording that stands in for its GPU."""
        if not any(variant.may_use_gpu for variant in study.variants.values()):
            return Machine(cpu=self.machine.cpu, software=self.machine.software), None
        replayed = self.replays and not (self.machine.gpu or self.on_cluster)
        return self.machine, recording.manifest(study.recording) if replayed else None

    def _unverified(self, folder: str, job: VariantJob) -> str:
        reused = job.mode == "live" and not self.again.covers(folder, job)
        return caveats.why_unverified(folder, self.now) if reused else ""

    def _add_study(self, study: Study) -> str:
        machine, saved = self._source(study)
        added = {name: self.add_variant(study, variant) for name, variant in study.variants.items()}
        places = {name: folder for name, (folder, _) in added.items()}
        jobs, code = {name: job for name, (_, job) in added.items()}, release.code("measure")
        origin: Origin = "recorded" if saved else "measured"
        timed = {name: folder for name, folder in places.items() if not study.variants[name].imported}
        judged = StudyJob(
            label=study.name,
            parser=release.code("parse"),
            study=study,
            origin=origin if timed else "imported",
            machine=machine,
            variants=places,
            modes={name: job.mode for name, job in jobs.items()},
            keys={name: job.key for name, job in jobs.items()},
            ceilings_cache=str(layout.CACHE / f"ceilings-{digests.digest(machine, code)}.json"),
            searches={name: self.searches[study.name, name] for name in jobs if (study.name, name) in self.searches},
        )
        if timed:
            key = digests.digest(sorted(timed.values()), study.baseline, study.time_budget_s, _selection(study, jobs))
            judged.timing = folders.choose(layout.folder(layout.TIMING_FOLDER, key, study.name), ["time"], self.now)
            needs = {"time": [str(layout.output("check", folder)) for folder in timed.values()]}
            gpus = max(job.gpus for job in jobs.values())
            self.jobs[judged.timing] = dataclasses.replace(judged, variants=timed, needs=needs, gpus=gpus)
            for name in timed:
                jobs[name].timing = judged.timing
        inputs = [
            layout.output("parse", places[name], job.parser) for name, job in jobs.items() if "parse" in job.needs
        ]
        judged.needs = {"judge": [*map(str, inputs), *([str(layout.output("time", judged.timing))] if timed else [])]}
        judged.unverified = {name: why for name, each in added.items() if (why := self._unverified(*each))}
        attempts = history.read(layout.history(study.name))
        earlier = [a for a in attempts if a.status in history.FAILED and a.key != judged.keys.get(a.variant, a.key)]
        folder = layout.folder(
            layout.VERDICT_FOLDER, digests.digest(judged, earlier, release.code("judge")), study.name
        )
        self.jobs[folder] = judged
        return folder

    def _variant_job(self, study: Study, variant: Variant, machine: Machine, saved: Recording | None) -> VariantJob:
        product = self.products.get((study.name, variant.name), Product())
        key = keys.variant_key(study, variant)
        mode, absence = _mode(variant, key, product, machine, saved, self.now)
        return VariantJob(
            label=f"{study.name}/{variant.name}",
            gpus=int(mode == "live" and variant.may_use_gpu and bool(machine.gpu)),
            study=narrowed(study, variant),
            mode=mode,
            parser=release.code("parse"),
            arch=machine.arch or (saved and saved.machine.arch) or DEFAULT_ARCH,
            key=key,
            product=product.digest,
            build_failure=product.failure,
            absence=absence,
            environment=self.now.environment,
            on_cluster=self.on_cluster,
            seats=1 if variant.standalone else self.seats,  # a program can take no turns, and may need all the memory
        )


def _selection(study: Study, jobs: dict[str, VariantJob]) -> list[object]:
    """Timing ends by sanitizing the variant that would be selected, so it depends on what decides that."""
    if not (study.problem and any(job.gpus for job in jobs.values()) and (tool := tools.identity("compute-sanitizer"))):
        return []
    variants = [(each.name, each.peer, each.prepared, each.never_sanitize) for each in study.variants.values()]
    return [tool, study.final_sizes, study.prepared, variants]


def narrowed(study: Study, variant: Variant) -> Study:
    variants = {name: study.variants[name] for name in (variant.name, *variant.yardsticks)}
    return dataclasses.replace(study, variants=variants, targets=[], categories={})


def _mode(
    variant: Variant, key: str, product: Product, machine: Machine, saved: Recording | None, now: Present
) -> tuple[Mode, Failure | None]:
    if saved and not variant.imported:
        same_product = product.digest in (None, saved.products.get(variant.name))
        cause = "it has changed since the recording" if variant.name in saved.keys else "the recording does not have it"
        if saved.keys.get(variant.name) == key and same_product:
            if not (changed := portable.changed_files(saved, variant.name, now)):
                return "recorded", None
            cause = f"{changed[0]} has changed since the recording"
        return "absent", Failure("not_measured", f"there is no GPU here, and {cause}")
    if variant.needs_gpu and not machine.gpu:
        return "absent", Failure("not_measured", "there is no GPU here, and no recording is used")
    if variant.uses_cupy and (problem := cupy_problem(machine)):
        return "absent", Failure("unavailable", problem)
    return "live", None


def _variant_needs(job: VariantJob, folder: str) -> dict[str, list[str]]:
    if job.variant.imported:
        return {"parse": []}
    stages = ["build", "check"]
    if job.gpus or (job.mode == "recorded" and job.variant.may_use_gpu):
        stages += ["profile", "parse"]
    outputs = [str(layout.output(stage, folder)) for stage in stages]
    return {stage: outputs[max(index - 1, 0) : index] for index, stage in enumerate(stages)}
