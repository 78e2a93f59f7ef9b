"""What the rules ask: which files the report needs, and each job's inputs and resources."""

import contextlib
import fcntl
import functools
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kernelrank import config
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Product
from kernelrank.formats.measurements import Machine
from kernelrank.kinds import load_studies
from kernelrank.measure.gpu import cards, claims, machine
from kernelrank.planning import current, layout, progress, servers
from kernelrank.planning.again import Again
from kernelrank.planning.jobs import Job, StudyJob, VariantJob, read_job, write_job
from kernelrank.planning.plan import Plan, narrowed
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError, suggestion

OPTIONS = ("studies", "variants", "remeasure", "retry")
TO_A_RANKING = ("build", "check", "time")


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    """Snakemake prints frames for an exception, and only the message for an exit."""
    try:
        yield
    except KernelrankError as error:
        sys.exit(f"kernelrank: {error}")
    except OSError as error:
        sys.exit(f"kernelrank: {error.filename}: {error.strerror}")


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
        self._seats, self._seats_counted = 1, False
        self._searched: set[str] = set()  # the plan is made anew after each checkpoint
        self._places: dict[str, int] = {}  # a study's folder -> how many studies come after it
        # Names the outputs of the jobs that run every time.
        self._token = uuid.uuid4().hex[:16]
        if workflow.is_main_process:
            with _one_line_errors():
                self._load(workflow.config_settings.config, workflow.config_settings.configfiles)
            progress.install(self._label, lambda: self._dry)
            _default_to_report(workflow)

    def _load(self, options: dict[str, Any], configfiles: list[Path]) -> None:
        for name in options.keys() - set(OPTIONS):
            if hint := suggestion(name, OPTIONS):
                raise KernelrankError(f"--config {name}: unknown option. {hint}")
        path = str(
            options.get("variants") or (os.path.relpath(configfiles[-1]) if configfiles else config.DEFAULT_PATH)
        )
        self._studies = load_studies(path, _names(options.get("studies", "")))
        self._places = {files.slug(name): later for later, name in enumerate(reversed(self._studies))}
        wanted = options.get("remeasure", "")
        remeasure = list(self._studies) if _is_on(wanted) else _names(wanted) if wanted else []
        for name in set(remeasure) - self._studies.keys():
            raise KernelrankError(
                f"--config remeasure: unknown study {name!r}. Choose from: all, {', '.join(self._studies)}"
            )
        self._again = Again(remeasure, _is_on(options.get("retry")))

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
        if not on_cluster and "gpu" not in self._workflow.resource_settings.resources and not self._seats_counted:
            # A later plan would count the memory of this run's own jobs as taken.
            self._seats, self._seats_counted = min(claims.seats_on(here), self._cores), True
            self._workflow.register_resource("gpu", self._cards(here) * self._seats)
        plan = Plan(here, on_cluster=on_cluster, seats=self._seats, again=self._again)
        for study, variant in variants:
            if variant.always_made:
                plan.products[study.name, variant.name] = self._product(study, variant)
        studies = {name: plan.searched(study, self._search) for name, study in self._studies.items()}
        self._pages = plan.add_report(studies)
        self._jobs |= plan.jobs
        if not dry:
            self._again.clear(plan.jobs)
            for folder, planned in plan.jobs.items():
                write_job(folder, planned)
            if not on_cluster:
                servers.start(plan.jobs)
        self._outputs, self._machine = plan.outputs, here

    def _product(self, study: Study, variant: Variant) -> Product:
        """A run that builds nothing goes by the last build."""
        if self._dry:
            return current.last_product(study, variant)
        job = VariantJob(label=f"{study.name}/{variant.name}", study=narrowed(study, variant))
        return serial.load(self._after("make", job, study.name, variant.name), Product)

    def _search(self, folder: str, job: VariantJob) -> None:
        if self._dry:
            return
        if job.label not in self._searched:
            self._searched.add(job.label)
            self._again.clear_search(folder, job)
        if not layout.output("search", folder).exists():
            self._after("search", job, job.study.name, job.variant.name, os.path.basename(folder))

    @staticmethod
    def _cards(here: Machine) -> int:
        return len(cards.alike_cards()) if here.gpu else 1

    def _after(self, stage: str, job: Job, study: str = "", variant: str = "", key: str = "") -> Path:
        """The output of a checkpoint. Until it has run, this raises, and Snakemake asks again afterwards."""
        key = key or self._token
        folder = layout.folder(os.path.dirname(layout.OUTPUTS[stage]), key, study, variant)
        self._jobs[folder] = job
        write_job(folder, job)
        wildcards = {"study": files.slug(study), "variant": files.slug(variant)} if study else {}
        getattr(self._checkpoints, stage).get(key=key, **wildcards)
        return layout.output(stage, folder)

    def _job(self, stage: str, wildcards: Any) -> Job:
        folder = os.path.dirname(layout.OUTPUTS[stage].format_map(dict(wildcards.items())))
        if folder not in self._jobs:
            with _one_line_errors():
                self._jobs[folder] = read_job(Path(folder), Job)
        return self._jobs[folder]

    def _label(self, stage: str, wildcards: dict[str, str]) -> str:
        return self._job(stage, wildcards).label if stage in layout.OUTPUTS else ""

    def inputs(self, stage: str) -> Callable[[Any], list[str]]:
        def needed(wildcards: Any) -> list[str]:
            job, output = self._job(stage, wildcards), layout.OUTPUTS[stage].format_map(dict(wildcards.items()))
            # Timing needs every core, so a profile waits for it and does not hold it up. A finished profile does not
            # depend on the timing, or timing the study again would outdate it.
            waits = stage == "profile" and job.gpus and job.timing and not os.path.exists(output)
            return job.needs.get(stage, []) + ([str(layout.output("time", job.timing))] if waits else [])

        return needed

    def priority(self, stage: str) -> Callable[[Any], int]:
        """One study after another reaches its ranking, and all of them before the profilers, which have 0."""

        def rank(wildcards: Any) -> int:
            later = self._places.get(wildcards.study, 0)
            return later * len(TO_A_RANKING) + TO_A_RANKING.index(stage) + 1

        return rank

    def gpus(self, stage: str) -> Callable[[Any], int]:
        """On a cluster this counts cards. On one host it counts seats, and a job that needs a card takes them all."""

        def wanted(wildcards: Any) -> int:
            job = self._job(stage, wildcards)
            return job.gpus * (1 if job.seats > 1 else self._seats)

        return wanted

    def search_gpus(self, wildcards: Any) -> int:
        return self._job("search", wildcards).gpus * self._seats

    def all_threads(self, _: Any) -> int:
        return 1 if self._workflow.non_local_exec else self._cores

    def timing_environment(self, wildcards: Any) -> str:
        """Where all variants work on the GPU, ask for one thread, so that a warm server can run the timing."""
        job = self._job("time", wildcards)
        on_gpu = isinstance(job, StudyJob) and all(variant.uses_cupy for variant in job.study.variants.values())
        return "OMP_NUM_THREADS=1" if on_gpu else ""

    def timing_threads(self, wildcards: Any) -> int:
        """All cores, so that no other job disturbs the timing; on a host with several cards, one card's share."""
        if self._workflow.non_local_exec or not self._outputs:
            return 1
        cards = self._cards(self._machine) if self._job("time", wildcards).gpus else 1
        return max(1, self._cores // cards)


def _default_to_report(workflow: Any) -> None:
    """Snakemake forgets a default target that an included file sets, so it is set once the whole Snakefile is read."""
    check = workflow.check

    def check_with_default() -> None:
        workflow.default_target = workflow.default_target or "report"
        check()

    workflow.check = check_with_default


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
