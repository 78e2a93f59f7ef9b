"""Studies to jobs. Each job's folder is named by a hash of all that it depends on, its inputs' folders included."""

import dataclasses
from dataclasses import dataclass, field

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.device.machine import cupy_problem
from kernelrank.formats import history, recording
from kernelrank.formats.builds import Failure, Product
from kernelrank.formats.measurements import BROKEN_PROBLEM, Machine
from kernelrank.formats.recording import Recording
from kernelrank.stages.jobs import CaptureJob, Job, Mode, PagesJob, Placed, StudyJob, VariantJob
from kernelrank.store import current, keys, layout, portable, release, variables
from kernelrank.store.learning import Planner
from kernelrank.store.present import Present
from kernelrank.support import digests, tools

# With no GPU and no recording to go by, kernels are compiled for this one.
DEFAULT_ARCH = "sm_90"
# Ends the key of a study that needs no GPU on a cluster, where it has a rule of its own.
WITHOUT_GPU = "cpu"

Products = dict[tuple[str, str], Product]  # by study and variant


@dataclass
class Plan:
    machine: Machine
    on_cluster: bool = False
    replays: bool = True  # whether a recording may stand in for a GPU
    remeasure: list[str] = field(default_factory=list)  # studies
    products: Products = field(default_factory=dict)
    jobs: dict[str, Job] = field(default_factory=dict)  # by folder
    winners: dict[str, str] = field(default_factory=dict)  # the folder of each site's
    as_recorded: set[str] = field(default_factory=set)  # the studies that have just the variants of their recordings
    now: Present = field(default_factory=Present)

    def add_report(self, studies: dict[str, Study]) -> str:
        """Plan everything, and return the folder of the pages."""
        sites_first = sorted(studies, key=lambda name: not studies[name].dialect.site)
        verdicts = {name: self._add_study(studies[name]) for name in sites_first}
        verdicts = {name: verdicts[name] for name in studies}
        folder = layout.folder(
            layout.PAGES_FOLDER, digests.digest(verdicts, release.code("render"), release.templates())
        )
        needs = {"render": [str(layout.output("judge", verdict)) for verdict in verdicts.values()]}
        stores = [job.placed.store for job in self.jobs.values() if isinstance(job, VariantJob)]
        stores += [each.dialect.capture for each in studies.values() if each.subject and not each.is_pending]
        self.jobs[folder] = PagesJob(needs=needs, studies=verdicts, folders=[*self.jobs, *stores, folder])
        return folder

    @property
    def outputs(self) -> list[str]:
        return [str(layout.output(stage, folder)) for folder, job in self.jobs.items() for stage in job.needs]

    def add_variants(self, study: Study) -> StudyJob:
        """Plan the builds. Returns the study as it runs on this machine, with no folder of its own yet."""
        machine, saved = self._source(study)
        study = study if self.machine.gpu or self.on_cluster or saved else study.without_gpu()
        machine, saved = self._source(study)
        for variant in (each for each in study.variants.values() if each.apply):
            study = study.with_variant(
                dataclasses.replace(variant, winners={n: self._winners(n) for n in variant.apply})
            )
        arch = machine.arch or (saved and saved.machine.arch) or DEFAULT_ARCH
        planner = Planner(self.now.environment, self.on_cluster)
        placed = {name: self._place(study, variant, machine, saved, arch) for name, variant in study.variants.items()}
        if (
            saved
            and saved.keys.keys() == {name for name, each in placed.items() if each.mode == "recorded"} == placed.keys()
        ):
            self.as_recorded.add(study.name)
        for name, variant in study.variants.items():
            if not variant.imported:
                own = VariantJob(
                    label=f"{study.name}/{name}",
                    study=narrowed(study, variant),
                    placed=placed[name],
                    arch=arch,
                    planner=planner,
                    needs={"build": [str(layout.output("choose", each)) for each in variant.winners.values()]},
                )
                self.jobs[placed[name].folder] = own
        runs = [variant for name, variant in study.variants.items() if not variant.imported]
        return StudyJob(
            label=study.name,
            gpus=int(bool(machine.gpu) and any(each.may_use_gpu and placed[each.name].mode == "live" for each in runs)),
            study=study,
            origin=("recorded" if saved else "measured") if runs else "imported",
            machine=machine,
            variants=placed,
            parser=release.code("parse"),
            arch=arch,
            planner=planner,
            ceilings=str(layout.CACHE / f"ceilings-{digests.digest(machine, release.code('measure'))}.json"),
        )

    def _winners(self, study: str) -> str:
        """Without a report's plan, those of the last report."""
        return self.winners.get(study) or layout.linked(layout.CHOICE_FOLDER, study)

    def _source(self, study: Study) -> tuple[Machine, Recording | None]:
        """As much of this machine as the study uses, and the recording that stands in for its GPU."""
        if not any(variant.may_use_gpu for variant in study.variants.values()):
            return Machine(cpu=self.machine.cpu, software=self.machine.software), None
        replayed = self.replays and not (self.machine.gpu or self.on_cluster)
        return self.machine, recording.manifest(study.recording) if replayed else None

    def _place(self, study: Study, variant: Variant, machine: Machine, saved: Recording | None, arch: str) -> Placed:
        product, key = self.products.get((study.name, variant.name), Product()), keys.variant_key(study, variant)
        mode, absence = _mode(variant, key, product, machine, saved, self.now)
        for site in (each for each in variant.apply if mode == "recorded" and each not in self.as_recorded):
            mode, absence = "absent", Failure("not_measured", f"there is no GPU here, and {site} has changed")
        if study.broken:
            mode, absence = "absent", Failure("not_measured", f"{BROKEN_PROBLEM} {study.broken}")
        context: list[object] = [
            *variant.winners.values(),
            variant.dialect.capture,
            mode,
            arch,
            product,
            absence,
            saved and saved.digest,
            variant.timeout_s,
            study.rank_by,
            machine,
        ]
        context += [keys.toolchain(study, variant), release.code("measure")] if mode != "recorded" else []
        context += [variables.of_libraries(self.now.environment)] if mode == "live" and not variant.imported else []
        family = digests.digest(keys.family_key(study, variant) if mode != "recorded" else key, context)
        store = layout.folder(layout.STORE_FOLDER, family, study.name, variant.name)
        store = store if variant.imported else current.choose(store, self.now, anew=study.name in self.remeasure)
        folder = layout.folder(
            layout.VARIANT_FOLDER, digests.digest(store, key, variant.points), study.name, variant.name
        )
        return Placed(folder, store, mode, key, product.digest, product.failure, absence)

    def _add_study(self, study: Study) -> str:
        job = self.add_variants(study)
        study, inputs = job.study, list[str]()
        timed = {name: each for name, each in job.variants.items() if not study.variants[name].imported}
        if timed:
            folders = sorted(each.folder for each in timed.values())
            key = digests.digest(folders, study.baseline, study.time_budget_s, _selection(job))
            key = key[: -len(WITHOUT_GPU)] + WITHOUT_GPU if self.on_cluster and not job.gpus else key
            job.timing = layout.folder(layout.TIMING_FOLDER, key, study.name)
            needs = {"measure": [str(layout.output("build", folder)) for folder in folders]}
            needs |= (
                {"profile": [str(layout.output("measure", job.timing))]} if job.gpus or job.origin == "recorded" else {}
            )
            self.jobs[job.timing] = dataclasses.replace(job, variants=timed, needs=needs)
            inputs = [str(layout.output(stage, job.timing)) for stage in needs]
        if study.dialect.site:
            chooser = dataclasses.replace(job, planner=Planner(), gpus=0, needs={"choose": inputs[:1]})
            key = digests.digest(chooser, release.code("choose"))
            self.winners[study.name] = layout.folder(layout.CHOICE_FOLDER, key, study.name)
            self.jobs[self.winners[study.name]] = chooser
        attempts, known = (
            history.read(layout.history(study.name)),
            {name: each.key for name, each in job.variants.items()},
        )
        earlier = [a for a in attempts if a.status in history.FAILED and a.key != known.get(a.variant, a.key)]
        job = dataclasses.replace(job, planner=Planner(), gpus=0)
        folder = layout.folder(layout.VERDICT_FOLDER, digests.digest(job, earlier, release.code("judge")), study.name)
        is_traced = len(timed) < len(job.variants) or "profile" in needs
        job.needs = (
            {"parse": inputs, "judge": [*inputs, str(layout.output("parse", folder))]}
            if is_traced
            else {"judge": inputs}
        )
        self.jobs[folder] = job
        return folder


def _selection(job: StudyJob) -> list[object]:
    """Measuring ends by sanitizing the variant that would be selected, so it depends on what decides that."""
    study = job.study
    if not (study.problem and job.gpus and (tool := tools.identity("compute-sanitizer"))):
        return []
    variants = [(each.name, each.peer, each.prepared, each.never_sanitize) for each in study.variants.values()]
    return [tool, study.final_sizes, study.calls, study.prepared, variants]


def capture_job(study: Study, machine: Machine, on_cluster: bool = False) -> CaptureJob:
    planner = Planner(Present().environment, on_cluster)
    return CaptureJob(label=study.name, study=study, planner=planner, gpus=int(bool(machine.gpu)))


def narrowed(study: Study, variant: Variant) -> Study:
    return dataclasses.replace(study, variants={variant.name: variant}, targets=[], categories={})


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
    if variant.uses_buffers and variant.needs_gpu and (problem := cupy_problem(machine)):
        return "absent", Failure("unavailable", problem)
    return "live", None
