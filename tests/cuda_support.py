"""Entries for the files in tests/cuda, and the build and the check of one entry, with no workflow around them."""

import contextlib
from pathlib import Path

from kernelrank.formats.measurements import Check, PointCheck
from kernelrank.kinds import load_studies
from kernelrank.measure.session import Session
from kernelrank.measure.worker.task import Task
from kernelrank.planning.jobs import VariantJob
from kernelrank.planning.plan import narrowed

STUDY = {"problem": "tests/cuda/problem.py", "sizes": {"only": {"n": 2**16}}, "check_sizes": [{"n": 1008}]}
SAXPY = """
__global__ void saxpy(float a, const float* x, const float* y, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}
"""


def kernel(name, **more):
    return {"source": "tests/cuda/kernels.cu", "kernel": name, "grid": 16, "block": 128} | more


def launcher(name, **more):
    return {"source": "tests/cuda/launchers.cu", "function": name} | more


FEATURES = {
    "constants": kernel("from_constants", constants={"table": "taps", "ops::gain": "a"}),
    "defaults": kernel("with_defaults", params={"TWO": 2}),
    "members": kernel("by_members"),
    "nested": kernel("nested", args={"call": {"pad": 0, "strides": [1, "3 + 4"], "mode": "On"}}),
    "record": kernel("from_record"),
    "overloaded": kernel("overloaded"),
    "cluster": kernel("in_clusters", cluster="CLUSTER", params={"CLUSTER": [2, 16]}),
    "cooperative": kernel("in_two_halves", cooperative=True, scratch={"reversed": "n"}),
}
LAUNCHERS = {
    "static": launcher("plain", params={"block_size": [64, 256]}),
    "templated": launcher("templated", params={"BLOCK": 128}),
    "init": launcher("after_init", init="start"),
    "constant": launcher("from_constant", constants={"gain": "a"}),
    "tensor_map": launcher("with_tensor_map", flags="-lcuda"),
}


def build_variant(study, name, arch="sm_90"):
    job, folder = VariantJob(study=narrowed(study, study.variants[name]), arch=arch), Path("results", study.name, name)
    folder.mkdir(parents=True, exist_ok=True)
    return job.variant.build(job.site(folder))


def checked(study, name, built):
    """On the GPU, in this process."""
    start = Check({label: PointCheck(point.failure) for label, point in built.points.items()})
    return Session(gpu=True).check(Task("check", study, {name: built}, "results"), study.variants[name], start)


def build(project, entry, **study):
    """The points of this entry, by label."""
    project.copy("tests/cuda").configure(s=STUDY | {"variants": {"v": entry}} | study)
    with contextlib.chdir(project.folder):
        return build_variant(load_studies()["s"], "v").points


def build_text(project, text, **entry):
    """The only point of a kernel in a file with this text."""
    (point,) = build(project.write({"k.cu": text}), {"source": "k.cu", "threads": "n", "block": 256} | entry).values()
    return point
