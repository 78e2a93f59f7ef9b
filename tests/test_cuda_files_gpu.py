"""Launch features and host launchers on a real GPU, through the real workflow."""

import os

import pytest

from cuda_support import FEATURES, LAUNCHERS, SAXPY, STUDY, kernel, launcher
from kernelrank.measure.gpu import machine
from support import Project

pytestmark = pytest.mark.gpu

LIBRARIES = {name: launcher(name, source="tests/cuda/libraries.cu") for name in ("with_thrust", "with_cublas")}
GROUPS = {
    "nvrtc": {name: entry | {"compiler": "nvrtc"} for name, entry in FEATURES.items()},
    "nvcc": {name: entry | {"compiler": "nvcc"} for name, entry in FEATURES.items()}
    | {"nested_launch": {"source": "nested.cu", "kernel": "parent", "grid": 1, "block": 1}},
    "launchers": LAUNCHERS,
    "libraries": LIBRARIES | {"harmless": launcher("ignores_a_harmless_error"), "from_python": {"source": "loads.py"}},
}
FAILURES = {
    "exits": (launcher("exits"), "CUDA error: invalid device ordinal"),
    "throws": (launcher("throws"), "no plan for this size"),
    "gives_up": (launcher("gives_up"), "operation not supported"),
    "bad_launch": (launcher("plain", args={"block_size": 4096}), "a launch or a CUDA call failed"),
    "too_many_blocks": (kernel("in_two_halves", cooperative=True, scratch={"reversed": "n"}, grid=10**6), "at once"),
}
FILES = {
    "nested.cu": SAXPY + "__global__ void parent(float a, const float* x, const float* y, float* out, int n) {\n"
    "  saxpy<<<(n + 255) / 256, 256>>>(a, x, y, out, n);\n}",
    "loads.py": """
        from kernelrank import cuda
        def run(a, x, y, out, n):
            kernel = cuda.load("tests/cuda/kernels.cu").kernel("with_defaults<float, 2>")
            kernel(x, y, out, n, a=a, grid=16, block=128)
    """,
}


def run(folder, variants):
    project = Project(folder).copy("tests/cuda").write(FILES)
    project.configure(s=STUDY | {"time_budget": 0.1, "sanitize": False, "variants": variants})
    project.run(env={"KERNELRANK_NSYS": ""}, cores=min(os.cpu_count(), 8))
    return project.summary()["studies"]["s"]["variants"]


@pytest.mark.parametrize("group", GROUPS)
def test_each_way_to_launch_is_right_and_ranked(tmp_path, nvcc, group):
    hopper = int(machine.describe().arch[3:]) >= 90
    variants = {name: entry for name, entry in GROUPS[group].items() if hopper or name not in ("cluster", "tensor_map")}
    for name, result in run(tmp_path, variants).items():
        assert result["rank"], f"{name}: {result['message']}"
        assert {point["status"] for point in result["points"]} == {"ok"}, name


def test_a_failure_is_that_variants_row_with_its_cause(tmp_path, nvcc):
    results = run(tmp_path, {"honest": launcher("plain")} | {name: entry for name, (entry, _) in FAILURES.items()})
    assert results["honest"]["rank"] == 1
    for name, (_, words) in FAILURES.items():
        assert results[name]["status"] == "crashed" and words in results[name]["message"], results[name]["message"]


def test_a_launcher_hides_no_work_on_another_stream_or_in_its_init(tmp_path, nvcc):
    variants = {"honest": launcher("plain"), "hides": launcher("on_its_own_stream")}
    results = run(tmp_path, variants | {"ahead": launcher("copy_it", init="compute_ahead")})
    assert results["hides"]["final_ms"] >= 0.5
    assert results["ahead"]["rank"] is None and results["honest"]["rank"] == 1
