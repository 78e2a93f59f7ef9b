"""What the plan tells each job. With this file in its folder, a job needs neither the configuration nor the plan."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from kernelrank import layout, serial
from kernelrank.config.model import Study, Variant
from kernelrank.records import Failure, Machine
from kernelrank.summary import Origin

# A variant is run here, taken from the recording, or only compiled.
Mode = Literal["live", "recorded", "absent"]


@dataclass(kw_only=True)
class Job:
    label: str = ""
    needs: dict[str, list[str]] = field(default_factory=dict)  # stage -> its input files
    gpus: int = 0
    seats: int = 1  # how many such jobs may be on one card


@dataclass(kw_only=True)
class VariantJob(Job):
    study: Study  # narrowed to this variant
    mode: Mode = "live"
    arch: str = ""
    key: str = ""  # the one that recordings hold
    product: str | None = None
    build_failure: Failure | None = None  # of its `build:` command
    absence: Failure | None = None

    @property
    def variant(self) -> Variant:
        return next(iter(self.study.variants.values()))


@dataclass(kw_only=True)
class StudyJob(Job):
    study: Study
    origin: Origin
    machine: Machine
    variants: dict[str, str]  # name -> folder
    modes: dict[str, Mode]
    keys: dict[str, str]
    timing: str = ""
    ceilings_cache: str = ""


@dataclass(kw_only=True)
class PagesJob(Job):
    studies: dict[str, str]  # name -> the folder in which it is judged
    folders: list[str]  # of every job, so that the report can link them and prune their older keys


AnyJob = TypeVar("AnyJob", bound=Job)


def read_job(folder: Path, kind: type[AnyJob]) -> AnyJob:
    return serial.load(folder / layout.JOB, kind)
