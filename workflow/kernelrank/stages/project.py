"""What the rules ask: which files the report needs, and each job's inputs and resources."""

import atexit
import contextlib
import fcntl
import functools
import gc
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from kernelrank import config
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.device import cards, claims, machine
from kernelrank.engine import fork_client, fork_server, preloading
from kernelrank.formats.builds import Product
from kernelrank.formats.measurements import Machine
from kernelrank.kinds import load_studies
from kernelrank.stages import again
from kernelrank.stages.jobs import Job, StudyJob, VariantJob, read_job, write_job
from kernelrank.stages.plan import Plan, capture_job, narrowed
from kernelrank.store import captures, layout
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError, described, suggestion

OPTIONS = ("studies", "variants", "remeasure", "retry")
TO_A_RANKING = ("build", "measure")
# Snakemake sets these to a job's threads. A variant sees the same values wherever it runs: the user's, or all cores.
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "GOTO_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
PRELOADED = "kernelrank.stages.preloaded"
# What the server for the stages after the measuring imports, so that no build waits for that.
FOR_PAGES = (PRELOADED, *(f"kernelrank.stages.{name}" for name in ("profile", "parse", "render")), "scipy.special")


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    """Snakemake prints frames for an exception, and only the message for an exit."""
    try:
        yield
    except (KernelrankError, OSError) as error:
        sys.exit(f"kernelrank: {described(error)}")


def _names(value: Any) -> list[str]:
    words = value if isinstance(value, list | tuple | dict) else str(value).split(",")
    return [name for word in words if (name := str(word).strip())]


def _is_on(value: Any) -> bool:
    return str(value).lower() in ("1", "true", "yes", "all")


class Project:
    """Only the main process plans. A cluster job parses the Snakefile again, and then just reads its job.json."""

    def __init__(self, workflow: Any, checkpoints: Any) -> None:
        self._workflow, self._checkpoints = workflow, checkpoints
        self._jobs: dict[str, Job] = {}
        self._pages = ""
        self._outputs: list[str] = []
        self._seats = 1
        self._preview: list[str] = []
        self._places: dict[str, int] = {}  # a study's folder -> how many studies come after it
        # Names the outputs of the jobs that run every time.
        self._token = uuid.uuid4().hex[:16]
        atexit.register(gc.freeze)  # or Python spends half a second collecting what Snakemake has imported
        if workflow.is_main_process:
            with _one_line_errors():
                self._load(workflow.config_settings.config, workflow.config_settings.configfiles)

    def _load(self, options: dict[str, Any], configfiles: list[Path]) -> None:
        for name in options.keys() - set(OPTIONS):
            if hint := suggestion(name, OPTIONS):
                raise KernelrankError(f"--config {name}: unknown option. {hint}")
        path = str(
            options.get("variants") or (os.path.relpath(configfiles[-1]) if configfiles else config.DEFAULT_PATH)
        )
        wanted, self._captures = options.get("remeasure", ""), captures.Current(retry=_is_on(options.get("retry")))
        self._captures.anew = None if _is_on(wanted) else _names(wanted)
        self._read = functools.partial(load_studies, path, _names(options.get("studies", "")), self._captures)
        self._studies = self._read()
        self._places = {files.slug(name): later for later, name in enumerate(reversed(self._studies))}
        remeasure = list(self._studies) if _is_on(wanted) else _names(wanted) if wanted else []
        for name in set(remeasure) - self._studies.keys():
            raise KernelrankError(
                f"--config remeasure: unknown study {name!r}. Choose from: all, {', '.join(self._studies)}"
            )
        self._remeasure, self._retry = remeasure, _is_on(options.get("retry"))

    def report_inputs(self, _: Any) -> list[str]:
        if not self._outputs:
            with _one_line_errors():
                self._make_plan()
        return self._outputs

    def page_to_embed(self, wildcards: Any) -> list[str]:
        """For Snakemake's own `--report`: the current page, once there is one."""
        self.report_inputs(wildcards)
        page = Path(self._pages, layout.REPORT.name)
        return [str(page)] if self._workflow.executor_plugin is None and page.exists() else []

    def request(self, _: Any) -> list[str]:
        """A file that is newer than the pages, so that pages which are asked for by name are always put in place."""
        if self._dry:
            return []
        with _one_line_errors():
            files.write(layout.REQUEST, self._token)  # Snakemake overlooks a new date on the same content
        return [str(layout.REQUEST)]

    @property
    def _cores(self) -> int:
        """`--dag` and `--report` need no `--cores`."""
        return int(self._workflow.resource_settings.cores or 1)

    @property
    def _dry(self) -> bool:
        """`--dag`, `--report` and their kin run no job either."""
        return bool(self._workflow.dryrun or self._workflow.executor_plugin is None)

    def pages(self, _: Any) -> str:
        return self._pages

    def _make_plan(self) -> None:
        dry = self._dry
        if not dry:
            _lock_results()
        variants = [(study, variant) for study in self._studies.values() for variant in study.variants.values()]
        on_cluster = self._workflow.non_local_exec
        if any(variant.may_use_gpu for _, variant in variants) and on_cluster and not dry:
            here = serial.load(self._after("probe", Job(gpus=1)), Machine)
        else:
            here = machine.describe(with_gpu=any(variant.may_use_gpu for _, variant in variants))
        self._capture(here, on_cluster)
        variants = [(study, variant) for study in self._studies.values() for variant in study.variants.values()]
        plan = Plan(here, on_cluster=on_cluster, remeasure=self._remeasure)
        for study, variant in variants:
            if variant.always_made:
                plan.products[study.name, variant.name] = self._product(study, variant)
        self._pages = plan.add_report(self._studies)
        self._jobs |= plan.jobs
        measured = [job for job in plan.jobs.values() if isinstance(job, StudyJob) and "measure" in job.needs]
        for job in measured if not dry else ():
            if job.label in self._remeasure:
                again.remeasure(job)
            if self._retry:
                again.retry(job)
        pending = [job for job in measured if not layout.output("measure", job.timing).exists()]
        if any(job.gpus and not layout.output("profile", job.timing).exists() for job in measured):
            plan.jobs[self._pages].needs["preview"] = [str(layout.output("measure", job.timing)) for job in measured]
            self._preview = [str(layout.output("preview", self._pages))]
        if not on_cluster:
            self._share_host(here, measured, pending)
        if not dry:
            for folder, planned in plan.jobs.items():
                write_job(folder, planned)
                if isinstance(planned, VariantJob):
                    os.makedirs(planned.placed.store, exist_ok=True)
            if not on_cluster and not all(map(os.path.exists, plan.outputs)):
                self._start_servers(
                    each for job in pending for each in preloading.of_study(job.study, job.live, bool(job.gpus))
                )
        self._outputs = plan.outputs

    def _capture(self, here: Machine, on_cluster: bool) -> None:
        """A site's sizes are known only once its model has run. A run that runs nothing goes without them."""
        subjects = [study.subject for study in self._studies.values() if study.subject]
        if subjects and not (here.gpu or on_cluster or self._dry):
            self._captures.replay(subjects)
            self._studies = self._read()
        if any(study.is_pending for study in self._studies.values()) and not self._dry:
            self._studies = self._read()
            for study in (study for study in self._studies.values() if study.is_pending):
                folder = study.dialect.capture
                job = self._jobs[folder] = capture_job(study, here, on_cluster)
                job.threads = {} if on_cluster else self._threads()
                write_job(folder, job)
                if not on_cluster:
                    self._start_servers([preloading.of_problem(study, bool(job.gpus))])
                self._checkpoints.capture.get(study=files.slug(study.name), key=os.path.basename(folder))

    def _share_host(self, here: Machine, measured: list[StudyJob], pending: list[StudyJob]) -> None:
        """Studies are checked side by side, as far as the cores and the card's memory go."""
        seats = 1
        if "gpu" not in self._workflow.resource_settings.resources:
            seats, count = claims.seats_on(here), len(cards.alike_cards()) if here.gpu else 1
            self._seats = min(seats, self._cores)
            self._workflow.register_resource("gpu", count * self._seats)
        for job in measured:
            variants = job.study.variants.values()
            is_alone = any(each.starts_programs or (each.may_use_gpu and each.tunes_itself()) for each in variants)
            job.seats = 1 if is_alone else max(1, min(self._seats, sum(each.gpus for each in pending)))
            job.profile_seats, job.cores, job.threads = seats, self._cores, self._threads()

    def _threads(self) -> dict[str, str]:
        given = {name: value for name in THREAD_VARIABLES if (value := os.environ.get(name, "")).isdecimal()}
        return dict.fromkeys(THREAD_VARIABLES, given.get(THREAD_VARIABLES[0], str(self._cores))) | given

    def _start_servers(self, wanted: Iterable[Sequence[str]]) -> None:
        """So that each library is imported once, and not once for each job."""
        with mock.patch.dict(os.environ, self._threads()):
            fork_server.for_libraries([], also=[PRELOADED])
            for libraries in wanted:
                fork_server.for_libraries(libraries)
        with mock.patch.dict(os.environ, dict.fromkeys(THREAD_VARIABLES, "1")):
            fork_server.start("pages", FOR_PAGES)
        os.environ[fork_client.VARIABLE] = fork_server.folder()

    def _product(self, study: Study, variant: Variant) -> Product:
        """A run that builds nothing goes by the last build."""
        if self._dry:
            made = Path().glob(layout.folder(layout.OUTPUTS["make"], "*", study.name, variant.name))
            latest = max(made, key=os.path.getmtime, default=None)
            return serial.load(latest, Product) if latest else Product()
        job = VariantJob(label=f"{study.name}/{variant.name}", study=narrowed(study, variant))
        return serial.load(self._after("make", job, study.name, variant.name), Product)

    def _after(self, stage: str, job: Job, study: str = "", variant: str = "") -> Path:
        """The output of a checkpoint. Until it has run, this raises, and Snakemake asks again afterwards."""
        folder = layout.folder(os.path.dirname(layout.OUTPUTS[stage]), self._token, study, variant)
        self._jobs[folder] = job
        write_job(folder, job)
        wildcards = {"study": files.slug(study), "variant": files.slug(variant)} if study else {}
        getattr(self._checkpoints, stage).get(key=self._token, **wildcards)
        return layout.output(stage, folder)

    def _job(self, stage: str, wildcards: Any) -> Job:
        folder = os.path.dirname(layout.OUTPUTS[stage].format_map(dict(wildcards.items())))
        if folder not in self._jobs:
            with _one_line_errors():
                self._jobs[folder] = read_job(Path(folder), Job)
        return self._jobs[folder]

    def inputs(self, stage: str) -> Callable[[Any], list[str]]:
        def needed(wildcards: Any) -> list[str]:
            job, output = self._job(stage, wildcards), layout.OUTPUTS[stage].format_map(dict(wildcards.items()))
            # Profiles wait for all rankings to be in place. A finished one does not depend on that.
            waits = stage == "profile" and job.gpus and not os.path.exists(output)
            return job.needs.get(stage, []) + (self._preview if waits else [])

        return needed

    def priority(self, stage: str) -> Callable[[Any], int]:
        """One study after another reaches its ranking."""

        def rank(wildcards: Any) -> int:
            return self._places.get(wildcards.study, 0) * len(TO_A_RANKING) + TO_A_RANKING.index(stage) + 1

        return rank

    def gpus(self, stage: str) -> Callable[[Any], int]:
        """On a cluster this counts cards. On one host it counts seats, and a job that needs a card takes them all."""

        def wanted(wildcards: Any) -> int:
            job = self._job(stage, wildcards)
            is_alone = stage == "measure" and isinstance(job, StudyJob) and job.seats == 1
            return job.gpus * (self._seats if is_alone else 1)

        return wanted

    def build_threads(self, wildcards: Any) -> int:
        """Beside other studies, a job that asks for every core would wait until they have all been measured."""
        job = self._job("build", wildcards)
        compiles = isinstance(job, VariantJob) and job.placed.mode != "recorded" and not job.variant.search
        wanted = len(job.variant.points) if compiles and isinstance(job, VariantJob) else 1
        has_company = len(self._places) > 1 and not self._workflow.non_local_exec
        return min(wanted, max(1, self._cores // 2)) if has_company else wanted

    def finish(self) -> None:
        """Printed at exit, because Snakemake has a line of its own to add after the last job."""
        if (path := Path(self._pages, layout.TERMINAL)).exists():
            atexit.register(print, f"\n{path.read_text(encoding='utf-8')}Report: {layout.REPORT}")


@functools.cache
def _lock_results() -> None:
    """Unlike Snakemake's own lock, this one ends with its process, however that ends."""
    layout.RESULTS.mkdir(exist_ok=True)
    lock = os.open(layout.RUN_LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("Waiting for another run in this folder to finish.", file=sys.stderr)
        fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError:  # some network file systems have no locks
        os.close(lock)
