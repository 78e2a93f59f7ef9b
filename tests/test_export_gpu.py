"""Exported kernels, launchers and Triton variants, run from elsewhere: eagerly, compiled and in a graph."""

import subprocess
import sys
import textwrap

import pytest

from support import Project, kernelrank

pytestmark = pytest.mark.gpu

PROBLEM = """
    import torch

    def inputs(n):
        return {"x": torch.randn(n), "a": 2.5}

    def reference(x, a):
        return a * x
"""
CUDA = """
    __global__ void scale(const float* x, float a, float* out, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) out[i] = a * x[i];
    }
    void launch(const float* x, float a, float* out, int n, cudaStream_t stream) {
      scale<<<n / 256 + 1, 256, 0, stream>>>(x, a, out, n);
    }
"""
TRITON = """
    import triton, triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 1024)], key=["n"])
    @triton.jit
    def scale(x, a, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, a * tl.load(x + at, at < n), at < n)

    def run(x, a, out, n):
        scale[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, a, out, n)
"""
VARIANTS = {
    "kernel": {"source": "k.cu", "threads": "n", "block": "BLOCK", "params": {"BLOCK": [64, 256]}},
    "launcher": {"source": "k.cu", "function": "launch"},
    "in_triton": {"source": "t.py"},
    "in_cupy": {"source": "c.py", "arrays": "cupy"},
}
USE = """
    import sys, torch, triton.runtime.autotuner, made
    triton.runtime.autotuner.Autotuner._bench = None
    for n in (1003, 400_000):
        x = torch.randn(n, device="cuda")
        torch.testing.assert_close(made.run(x=x, a=2.5), 2.5 * x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = made.run(x=x, a=2.5)
        x.normal_()
        graph.replay()
        torch.testing.assert_close(out, 2.5 * x)
    assert not {"snakemake", "pandas", "matplotlib"} & sys.modules.keys()
    assert made.counts() == {"calls": 4, "fallbacks": 0}, made.counts()
    torch.testing.assert_close(made.run(x=x[:77], a=2.5), 2.5 * x[:77])
    assert made.counts()["fallbacks"] == 1
    torch.library.opcheck(made.op, (x, 2.5))
    compiled = torch.compile(lambda x: made.run(x=x, a=2.5), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), 2.5 * x)
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory, nvcc):
    pytest.importorskip("triton")
    project = Project(tmp_path_factory.mktemp("exported"))
    project.write({"p.py": PROBLEM, "k.cu": CUDA, "t.py": TRITON, "c.py": "def run(x, a): return a * x"})
    sizes = {"small": {"n": 1003}, "large": {"n": 400_000}}
    study = {"problem": "p.py", "arrays": "torch", "sizes": sizes, "variants": VARIANTS, "sanitize": False}
    project.configure(s=study).run(env={"KERNELRANK_NSYS": ""}, cores=4)
    return project


@pytest.mark.parametrize("name", VARIANTS)
def test_a_package_runs_elsewhere_without_tuning(measured, tmp_path, name):
    done = kernelrank("export", "s", "--variant", name, "-o", tmp_path / "made", cwd=measured.folder)
    assert done.returncode == 0, done.stderr
    (tmp_path / "use.py").write_text(textwrap.dedent(USE))
    done = subprocess.run([sys.executable, "use.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
