"""The stages that come before anything runs: probe, make and build."""

from pathlib import Path

from kernelrank import files, layout, serial
from kernelrank.build.programs import run_build_commands
from kernelrank.build.variant import build_variant
from kernelrank.errors import VariantError
from kernelrank.measure import machine
from kernelrank.records import Build, Failure, PointBuild, Product
from kernelrank.stages.jobs import VariantJob, read_job


def probe(folder: Path) -> None:
    """On a cluster, the GPU that results are keyed by is a node's, not the submitting host's."""
    serial.save(layout.output("probe", folder), machine.describe())


def make(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    try:
        product = Product(run_build_commands(job.study.name, job.variant, folder / "make.log"))
    except VariantError as error:
        product = Product(failure=Failure(error.status, str(error)))
    files.require_space(folder)
    serial.save(layout.output("make", folder), product)


def build(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    if job.build_failure:
        result = Build(dict.fromkeys(job.variant.labelled_points, PointBuild(failure=job.build_failure)))
    else:
        result = build_variant(job.study.name, job.variant, job.arch, folder)
    files.require_space(folder)
    serial.save(layout.output("build", folder), result)
