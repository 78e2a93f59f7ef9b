"""What the plan tells each job. With this file in its folder, a job needs neither the configuration nor the plan."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import PlainValidator

from kernelrank import kinds
from kernelrank.config.model import Study
from kernelrank.config.variant import Site, Variant
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Machine
from kernelrank.formats.summary import Origin
from kernelrank.planning import layout
from kernelrank.support import files, serial

# A variant is run here, taken from the recording, or only compiled.
Mode = Literal["live", "recorded", "absent"]
StoredStudy = Annotated[Study, PlainValidator(kinds.restore_study)]


@dataclass(kw_only=True)
class Job:
    label: str = ""
    needs: dict[str, list[str]] = field(default_factory=dict)  # stage -> its input files
    gpus: int = 0
    timing: str = ""  # the folder in which its study is timed
    parser: str = ""  # the key of the code that parses traces
    seats: int = 1  # how many such jobs may be on one card
    quiet: bool = False  # it waits for the card without saying so, because its own siblings hold it


@dataclass(kw_only=True)
class VariantJob(Job):
    study: StoredStudy  # narrowed to this variant, and those that its tolerance names
    mode: Mode = "live"
    arch: str = ""
    key: str = ""  # the one that recordings hold
    product: str | None = None
    build_failure: Failure | None = None  # of its `build:` command
    absence: Failure | None = None
    environment: dict[str, str] = field(default_factory=dict)  # digests of the planner's variables
    on_cluster: bool = False
    ledger: str = ""  # of a sweep: the folder that keeps its points' times, whichever points it has
    earlier: str = ""  # the folder of the same sweep with other points, whose builds and checks still hold

    @property
    def variant(self) -> Variant:
        return next(iter(self.study.variants.values()))

    def site(self, folder: Path) -> Site:
        study = replace(self.study, sizes=self.study.sizes | self.study.check_sizes)
        sizes = {name: study.sizes[name] for name in study.by_size([*self.variant.sizes, *study.check_sizes])}
        lasting = layout.build_dir(study.name, self.variant.name)
        return Site(self.arch, folder, lasting, study.problem, sizes, layout.CACHE, study.dialect)


@dataclass(kw_only=True)
class StudyJob(Job):
    study: StoredStudy
    origin: Origin
    machine: Machine
    variants: dict[str, str]  # name -> folder
    modes: dict[str, Mode]
    keys: dict[str, str]
    ceilings_cache: str = ""
    searches: dict[str, str] = field(default_factory=dict)  # variant -> folder
    unverified: dict[str, str] = field(default_factory=dict)  # reused variant -> why what it read is not known


@dataclass(kw_only=True)
class PagesJob(Job):
    studies: dict[str, str]  # name -> the folder in which it is judged
    folders: list[str]  # of every job, so that the report can link them and prune their older keys


AnyJob = TypeVar("AnyJob", bound=Job)


def read_job(folder: Path, kind: type[AnyJob]) -> AnyJob:
    return serial.load(folder / layout.JOB, kind)


def write_job(folder: str | Path, job: Job) -> None:
    path, text = Path(folder, layout.JOB), serial.dumps(job)
    if not path.exists() or path.read_text(encoding="utf-8", errors="replace") != text:
        files.write(path, text)
