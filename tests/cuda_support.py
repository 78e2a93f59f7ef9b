"""Entries for the files in tests/cuda, and a build of one entry with no GPU."""

import contextlib
from pathlib import Path

from kernelrank.kinds import load_studies
from kernelrank.planning.jobs import VariantJob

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


def build(project, entry, arch="sm_90", **study):
    """The points of this entry, by label."""
    project.copy("tests/cuda").configure(s=STUDY | {"variants": {"v": entry}} | study)
    with contextlib.chdir(project.folder):
        job = VariantJob(study=load_studies()["s"], arch=arch)
        Path("results/v").mkdir(parents=True, exist_ok=True)
        return job.variant.build(job.site(Path("results/v"))).points


def build_text(project, text, **entry):
    """The only point of a kernel in a file with this text."""
    (point,) = build(project.write({"k.cu": text}), {"source": "k.cu", "threads": "n", "block": 256} | entry).values()
    return point
