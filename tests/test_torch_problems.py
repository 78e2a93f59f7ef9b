"""Problems in torch, gradients, and variants in jax. On a GPU they run there."""

import pytest

from kernelrank.support import tools
from studies import statuses
from support import NO_GPU

SCALING = """
    import torch

    def inputs(n, dtype):
        return {"x": torch.randn(n, 3).to(dtype).t(), "scale": 2.5}

    def reference(x, scale):
        return {"out": (x.float() * scale).to(x.dtype)}
"""

GATE = """
    import torch

    def inputs(rng, n):
        return {"x": torch.randn(n, 5, generator=rng), "weight": torch.randn(5, generator=rng)}

    def reference(x, weight):
        return torch.tanh(x) * weight
"""

OWN_BACKWARD = """
    import torch

    class Gate(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            context.save_for_backward(y := x.tanh(), weight)
            return y * weight

        @staticmethod
        def backward(context, grad):
            y, weight = context.saved_tensors
            return grad * weight * (1 - y * y), (grad * y).sum(0)

    def run(x, weight):
        return Gate.apply(x, weight)
"""
GATES = {
    "eager": "def run(x, weight):\n    return x.tanh() * weight\n",
    "own": OWN_BACKWARD,
    "bad_backward": OWN_BACKWARD.replace(".sum(0)", "[1:].sum(0)"),
    "detached": "def run(x, weight):\n    return x.tanh() * weight.detach()\n",
    "xla": "import jax\n@jax.jit\ndef run(x, weight):\n    return jax.numpy.tanh(x) * weight\n",
}


def configured(project, problem, variants, sizes, **more):
    project.write({f"{name}.py": text for name, text in variants.items()} | {"problem.py": problem})
    entries = {name: {"source": f"{name}.py"} | more.pop(name, {}) for name in variants}
    return project.configure(
        s={"problem": "problem.py", "arrays": "torch", "sizes": sizes, "time_budget": 0.05, "variants": entries} | more
    )


def test_a_size_chooses_the_dtype(project):
    variants = {
        "right": "def run(x, scale):\n    return (x.float() * scale).to(x.dtype)\n",
        "widened": "def run(x, scale):\n    return x.float() * scale\n",
    }
    sizes = {name: {"n": 37, "dtype": name} for name in ("float32", "bfloat16", "float8_e4m3fn")}
    result = configured(project, SCALING, variants, sizes).judge()
    assert statuses(result) == {"right": "ok", "widened": "wrong"}
    assert [shapes.outputs[0].dtype for shapes in result.shapes.values()] == list(sizes)
    assert "expected bfloat16" in result.variants["widened"].message


@pytest.mark.parametrize("env", [NO_GPU, pytest.param({}, marks=pytest.mark.gpu)], ids=["cpu", "gpu"])
def test_gradients_are_checked_and_both_passes_timed(project, env):
    configured(project, GATE, GATES, {"only": {"n": 1001}}, gradients=["x", "weight"], xla={"arrays": "jax"}).run(
        env=env, cores=2
    )
    variants = project.summary()["studies"]["s"]["variants"]
    assert {name for name, each in variants.items() if each["status"] == "ok"} == {"eager", "own", "xla"}, variants
    assert (
        variants["bad_backward"]["message"].count("grad_weight")
        and "no gradient for weight" in variants["detached"]["message"]
    )
    for name in ("eager", "own", "xla"):
        assert {"forward", "backward"} <= variants[name]["sizes"]["only"]["clocks_ms"].keys()
    assert "Forward and backward" in project.read("results/report.html")


def test_a_gradient_of_no_input_names_those_that_can_have_one(project):
    configured(project, GATE, {"eager": GATES["eager"]}, {"only": {"n": 3}}, gradients=["wieght"])
    assert "can have one are: x, weight" in project.run(env=NO_GPU, status=1)


@pytest.mark.gpu
def test_every_kind_of_variant_runs_on_a_torch_problem_and_has_a_profile(project, nvcc):
    problem = """
        import torch

        def inputs(n):
            return {"x": torch.randn(n)}

        def reference(x):
            return {"out": 2 * x}
    """
    kernel = """
        __global__ void twice(const float* x, float* out, int n) {
          if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) out[i] = 2 * x[i];
        }
        void launch(const float* x, float* out, int n) { twice<<<(n + 255) / 256, 256>>>(x, out, n); }
    """
    plain = "def run(x):\n    return 2 * x\n"
    project.write({"problem.py": problem, "twice.cu": kernel, "plain.py": plain})
    variants = {
        "kernel": {"source": "twice.cu", "threads": "n", "block": 256},
        "launcher": {"source": "twice.cu", "function": "launch", "sanitize": True},
        **{arrays: {"source": "plain.py", "arrays": arrays} for arrays in ("torch", "cupy", "jax")},
    }
    study = {"problem": "problem.py", "arrays": "torch", "sizes": {"only": {"n": 100003}}, "time_budget": 0.05}
    tools.find("nsys") or pytest.skip("no nsys")
    project.configure(s=study | {"variants": variants}).run(cores=4)
    for name, variant in project.summary()["studies"]["s"]["variants"].items():
        assert variant["status"] == "ok", (name, variant["message"])
        assert (variant["profile"] or {}).get("kernels"), (name, variant["notes"])


def test_the_problems_own_reference_is_a_variant(project):
    problem = """
        import torch

        def inputs(n):
            return {"x": torch.randn(n).bfloat16()}

        def reference(x, device):
            return {"y": x.float().tanh() + torch.ones((), device=device)}

        def outputs():
            return {"y": {"dtype": "bfloat16"}}
    """
    variants = {kind: {"reference": kind} for kind in ("eager", "compiled")}
    study = {"problem": "problem.py", "arrays": "torch", "sizes": {"only": {"n": 1003}}, "time_budget": 0.05}
    project.write({"problem.py": problem}).configure(s=study | {"gradients": "x", "variants": variants})
    result = project.judge()
    assert statuses(result) == {"eager": "ok", "compiled": "ok"}, [each.message for each in result.variants.values()]


def test_a_variant_may_ask_for_a_container_that_only_a_run_of_the_problem_shows(project):
    problem = "import torch\nNAME = 'par' + 'ts'\ndef inputs(n): return {NAME: [torch.randn(n)] * 2}\n"
    problem += "def reference(**named): return sum(named[NAME])"
    configured(project, problem, {"adds": "def run(parts): return parts[0] + parts[1]"}, {"only": {"n": 33}})
    assert statuses(project.judge()) == {"adds": "ok"}
