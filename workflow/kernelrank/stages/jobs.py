"""What the plan tells each job. With this file in its folder, a job needs neither the configuration nor the plan."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import PlainValidator

from kernelrank import kinds
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats import summary
from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Machine
from kernelrank.store import layout
from kernelrank.store.learning import Planner
from kernelrank.support import files, serial

# A variant is run here, taken from the recording, or only compiled.
Mode = Literal["live", "recorded", "absent"]
StoredStudy = Annotated[Study, PlainValidator(kinds.restore_study)]


@dataclass(kw_only=True)
class Job:
    label: str = ""
    needs: dict[str, list[str]] = field(default_factory=dict)  # stage -> its input files
    gpus: int = 0
    cores: int = 0  # that it may use, if more than Snakemake gives it
    threads: dict[str, str] = field(default_factory=dict)  # the variables that tell libraries how many they may use


@dataclass(frozen=True)
class Placed:
    """One variant in the plan."""

    folder: str = ""  # for its logs and traces, which go by its points
    store: str = ""  # for what is known of each point
    mode: Mode = "live"
    key: str = ""  # the one that recordings hold
    product: str | None = None
    build_failure: Failure | None = None  # of its `build:` command
    absence: Failure | None = None


@dataclass(kw_only=True)
class VariantJob(Job):
    study: StoredStudy  # narrowed to this variant
    placed: Placed = Placed()
    arch: str = ""
    planner: Planner = field(default_factory=Planner)

    @property
    def variant(self) -> Variant:
        return next(iter(self.study.variants.values()))


@dataclass(kw_only=True)
class CaptureJob(Job):
    study: StoredStudy
    planner: Planner = field(default_factory=Planner)


@dataclass(kw_only=True)
class StudyJob(Job):
    study: StoredStudy
    origin: summary.Origin
    machine: Machine
    variants: dict[str, Placed]
    timing: str = ""  # the folder in which it is measured
    parser: str = ""  # the key of the code that parses traces
    arch: str = ""
    planner: Planner = field(default_factory=Planner)
    ceilings: str = ""  # the file that keeps the GPU's
    seats: int = 1  # how many jobs may be on one card while it is measured
    profile_seats: int = 1

    @property
    def live(self) -> list[str]:
        return [
            name
            for name, each in self.variants.items()
            if each.mode == "live" and not self.study.variants[name].imported
        ]


@dataclass(kw_only=True)
class PagesJob(Job):
    studies: dict[str, str]  # name -> the folder in which it is judged
    folders: list[str]  # of every job, so that the report can link them and prune their older keys


AnyJob = TypeVar("AnyJob", bound=Job)


def read_job(folder: str | Path, kind: type[AnyJob]) -> AnyJob:
    return serial.load(Path(folder, layout.JOB), kind)


def write_job(folder: str | Path, job: Job) -> None:
    path, text = Path(folder, layout.JOB), serial.dumps(job)
    if not path.exists() or path.read_text(encoding="utf-8", errors="replace") != text:
        files.write(path, text)
