"""Harder inputs where only a GPU can show them: plain kernels, large arrays, and tensor cores."""

import pytest

from kernelrank import api
from mistaken import configure, require_verdicts, tried
from support import ROOT

pytestmark = pytest.mark.gpu

PROBLEM = """
    def inputs(rng, xp, n):
        return {"x": rng.standard_normal(n, dtype=xp.float32)}

    def reference(xp, x):
        return {"y": xp.logaddexp(x.astype(xp.float64), 0).astype(xp.float32)}
"""
KERNEL = """
    __global__ void softplus(const float* x, float* y, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i >= n) return;
      if (HOW == 2 && x[i] > 100) __trap();
      y[i] = HOW == 1 ? log1pf(expf(x[i])) : fmaxf(x[i], 0) + log1pf(expf(-fabsf(x[i])));
    }
"""


@pytest.mark.parametrize("n", [1003, 5_000_003])
def test_a_kernel_that_overflows_or_loses_the_context_is_fragile_and_timed(project, n):
    variants = {"right_stable": "", "fragile_overflows": "x times 100: inf where", "fragile_traps": "x times 100: "}
    entries = {
        name: {"source": "k.cu", "threads": "n", "block": 256, "params": {"HOW": how}}
        for how, name in enumerate(variants)
    }
    project.write({"problem.py": PROBLEM, "k.cu": KERNEL})
    found = tried(project.configure(s={"problem": "problem.py", "sizes": {"only": {"n": n}}, "variants": entries}))
    require_verdicts(variants, found)
    assert all(each["final_ms"] for each in found.values())


@pytest.mark.parametrize("path", sorted((ROOT / "tests/mistakes/gpu").glob("*.py")), ids=lambda path: path.stem)
def test_mistakes_at_real_sizes_and_in_triton(project, path):
    require_verdicts(configure(project, path), tried(project))


def test_a_reference_that_asserts_on_the_gpu_only_loses_that_case(project):
    body = "(p, truth):\n    return torch.nn.functional.binary_cross_entropy(p, truth)\n"
    drawn = "def inputs(n):\n    return {'p': torch.rand(n), 'truth': torch.rand(n).round()}\n"
    project.write({"problem.py": f"import torch\n{drawn}def reference{body}", "v.py": f"import torch\ndef run{body}"})
    study = {"problem": "problem.py", "arrays": "torch", "sizes": {"only": {"n": 1003}}}
    found = tried(project.configure(s=study | {"variants": {"v": {"source": "v.py"}}}))["v"]
    assert found["status"] == "ok" and 0 < found["harder_cases"] < 8, found


def test_bench_spares_the_callers_context_such_an_assertion():
    torch = pytest.importorskip("torch")
    p, truth = torch.rand(2, 1003, device="cuda")
    frame = api.bench({"torch": lambda p, truth: torch.nn.functional.binary_cross_entropy(p, truth)}, p, truth)
    assert list(frame["status"]) == ["ok"], repr(frame)


def test_bench_hands_its_check_tensors_in_their_own_dtype():
    torch = pytest.importorskip("torch")

    def check(got, expected):
        return None if torch.allclose(got[0], expected[0], 0.05, 1e-3) and got[0].dtype == torch.bfloat16 else "differs"

    def naive(parts):
        return [part.exp() / part.exp().sum(1, keepdim=True) for part in parts]

    parts = [torch.randn(rows, 515, device="cuda").bfloat16() for rows in (3, 9001)]
    frame = api.bench({"torch": lambda parts: [p.softmax(1) for p in parts], "naive": naive}, parts, check=check)
    assert list(frame["status"]) == ["ok", "fragile"], repr(frame)
