"""The stages that come before anything runs: probe, make and build."""

from pathlib import Path

from kernelrank.formats.builds import Build, Failure, PointBuild, Product
from kernelrank.measure.gpu import machine
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob, read_job
from kernelrank.planning.reuse import sweeps
from kernelrank.support import files, serial
from kernelrank.support.errors import VariantError


def probe(folder: Path) -> None:
    """On a cluster, the GPU that results are keyed by is a node's, not the submitting host's."""
    serial.save(layout.output("probe", folder), machine.describe())


def make(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    try:
        product = Product(job.variant.make(job.site(folder), layout.log("make", folder)))
    except VariantError as error:
        product = Product(failure=Failure(error.status, str(error)))
    files.require_space(folder)
    serial.save(layout.output("make", folder), product)


def build(folder: Path) -> None:
    job = read_job(folder, VariantJob)
    if job.build_failure:
        result = Build(dict.fromkeys(job.variant.labelled_points, PointBuild(failure=job.build_failure)))
    else:
        result = _with_earlier(job, folder)
    files.require_space(folder)
    serial.save(layout.output("build", folder), result)


def _with_earlier(job: VariantJob, folder: Path) -> Build:
    variant, built = job.variant, sweeps.builds(job, folder).points
    if not built:
        return variant.build(job.site(folder))
    if new := [params for label, params in variant.labelled_points.items() if label not in built]:
        built |= variant.only(new).build(job.site(folder)).points
    return Build(built).only(list(variant.labelled_points))
