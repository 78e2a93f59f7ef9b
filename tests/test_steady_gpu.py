"""The steady clock on a real GPU: every kind of variant, those that no graph can hold, and tricks on a capture."""

import json

import pytest

from kernelrank import api
from support import Project, kernelrank

pytestmark = pytest.mark.gpu

SCALING = """
    def inputs(rng, xp, n):
        return {"x": rng.standard_normal(n, dtype=xp.float32), "w": rng.standard_normal(n, dtype=xp.float32)}

    def reference(x, w):
        return {"out": x * w}
"""
CUDA = """
    #include <cstdlib>
    __global__ void scale(const float* x, const float* w, float* out, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) out[i] = x[i] * w[i];
    }
    void streamed(const float* x, const float* w, float* out, int n, cudaStream_t stream) {
      scale<<<n / 256 + 1, 256, 0, stream>>>(x, w, out, n);
    }
    void streamless(const float* x, const float* w, float* out, int n) { streamed(x, w, out, n, 0); }
    void exits(const float* x, const float* w, float* out, int n, cudaStream_t stream) {
      streamless(x, w, out, n);
      if (cudaGetLastError() != cudaSuccess) exit(1);
    }
"""
HEAD = "import itertools, torch, cupy\ncalls, kept = itertools.count(), {}\n"
CAPTURED = {
    "returns": "def run(x, w): return x * w",
    "fills": "def run(x, w, out): torch.mul(x, w, out=out)",
    "with_state": """
def setup(x): return torch.empty_like(x)
def reset(state): state.zero_()
def run(state, x, w): return state.addcmul_(x, w)
""",
    "with_global": """
total = {}
def setup(x): total["sum"] = torch.empty_like(x)
def reset(): total["sum"].zero_()
def run(x, w): return total["sum"].addcmul_(x, w)
""",
    "forks_and_joins": """
side = torch.cuda.Stream()
def run(x, w, out):
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.mul(x, w, out=out)
    torch.cuda.current_stream().wait_stream(side)
""",
    "copies_between_calls": """
def run(x, w):
    if not torch.cuda.is_current_stream_capturing():
        kept.clear()
    elif "first" in kept:
        return kept["first"].clone()
    kept["first" if torch.cuda.is_current_stream_capturing() else "eager"] = out = x * w
    return out
""",
}
UNCAPTURED = {
    "waits": ("def run(x, w):\n    out = x * w\n    out[0].item()\n    return out", "waits for the GPU"),
    "on_the_default_stream": (
        "def run(x, w):\n    with torch.cuda.stream(torch.cuda.default_stream()):\n        return x * w",
        "default stream",
    ),
    "idles_in_a_capture": (
        "def run(x, w):\n    if not torch.cuda.is_current_stream_capturing():\n        kept[0] = x * w\n    return kept[0]",
        "other results",
    ),
    "in_bursts": (
        "def run(x, w):\n    if next(calls) % 4 == 0:\n        torch.cuda._sleep(2_000_000)\n    return x * w",
        "far longer",
    ),
}
SIZES = {"only": {"n": 300_007}}


def measured(project, codes, others, problem=SCALING, **keys):
    pytest.importorskip("torch")
    project.write({f"{name}.py": HEAD + code for name, code in codes.items()} | {"problem.py": problem, "k.cu": CUDA})
    variants = {name: {"source": f"{name}.py", "arrays": "torch"} for name in codes}
    for name, entry in others.items():
        variants[name] = variants.get(name, {}) | entry
    study = {"problem": "problem.py", "sizes": SIZES, "variants": variants, "sanitize": False, "time_budget": 0.3}
    project.configure(s=study | keys).run(env={"KERNELRANK_NSYS": ""}, cores=4)
    return project.summary()["studies"]["s"]


def clocks(study, name):
    return study["variants"][name]["sizes"]["only"]["clocks_ms"]


@pytest.fixture(scope="module")
def captured(tmp_path_factory, nvcc):
    others = {
        "kernel": {"source": "k.cu", "threads": "n", "block": 256},
        "launcher": {"source": "k.cu", "function": "streamed"},
        "in_cupy": {"source": "returns.py"},
        "in_a_graph": {"source": "returns.py", "arrays": "torch", "graph": True},
    }
    return measured(Project(tmp_path_factory.mktemp("captured")), CAPTURED, others)


def test_every_kind_is_ranked_in_a_graph_which_spares_it_the_events(captured):
    assert captured["rank_by"] == "steady", captured["warnings"]
    for name, variant in captured["variants"].items():
        assert variant["status"] == "ok" and variant["rank"], (name, variant["message"])
        assert variant["final_ms"] == clocks(captured, name)["steady"] < clocks(captured, name)["cold"]
        assert variant["sizes"]["only"]["host_ms"] > 0


def test_the_same_kernel_costs_the_same_however_it_is_launched(captured):
    for pair in (("kernel", "launcher"), ("returns", "fills"), ("returns", "in_a_graph")):
        first, second = (clocks(captured, name)["steady"] for name in pair)
        assert first == pytest.approx(second, abs=0.0004), pair


def test_a_call_cannot_pass_with_the_result_of_the_one_before(captured):
    assert captured["variants"]["copies_between_calls"]["speedup"] < 1.15


def test_a_host_that_costs_more_than_the_gpu_is_named(captured):
    assert any("costs the host more than the GPU" in note for note in captured["variants"]["returns"]["notes"])


def test_what_no_graph_can_hold_stays_right_and_puts_all_on_the_cold_clock(project, nvcc):
    codes = {"returns": CAPTURED["returns"]} | {name: code for name, (code, _) in UNCAPTURED.items()}
    launchers = {name: {"source": "k.cu", "function": name} for name in ("streamless", "exits")}
    study = measured(project, codes, launchers)
    reasons = {name: words for name, (_, words) in UNCAPTURED.items()} | {"streamless": "no cudaStream_t", "exits": ""}

    assert study["rank_by"] == "cold" and "steady" in clocks(study, "returns")
    (warning,) = (each for each in study["warnings"] if "cold clock" in each)
    for name, words in reasons.items():
        variant = study["variants"][name]
        assert variant["status"] == "ok" and variant["rank"], (name, variant["message"])
        assert variant["final_ms"] == clocks(study, name)["cold"] and "steady" not in clocks(study, name)
        assert name in warning and any("no steady time" in note and words in note for note in variant["notes"]), name


def test_a_size_that_fits_only_without_graphs_is_kept(project):
    greedy = """
def run(x, w):
    if torch.cuda.is_current_stream_capturing():
        raise MemoryError
    return x * w
"""
    study = measured(project, {"returns": CAPTURED["returns"], "greedy": greedy}, {})
    assert study["rank_by"] == "cold" and all(each["rank"] for each in study["variants"].values())
    assert any("no memory to spare" in each for each in study["warnings"])


def test_a_graph_of_its_own_is_checked_on_new_inputs_too(project):
    codes = {
        "returns": CAPTURED["returns"],
        "idles": UNCAPTURED["idles_in_a_capture"][0],
        "waits": UNCAPTURED["waits"][0],
    }
    variants = measured(project, codes, {"idles": {"graph": True}, "waits": {"graph": True}})["variants"]
    assert [each["status"] for each in variants.values()] == ["ok", "wrong", "crashed"]
    assert "cannot be captured" in variants["waits"]["message"]


def test_outputs_in_place_drawn_scalars_and_gradients_are_replayed(project):
    in_place = """
        def inputs(rng, xp, n):
            x, y = (rng.standard_normal(n, dtype=xp.float32) for _ in range(2))
            return {"x": x, "y": y, "alpha": 1 + float(rng.random())}
        def outputs():
            return {"y": {"start": "y"}}
        def reference(x, y, alpha):
            return {"y": y + alpha * x}
    """
    trained = "import torch\ndef inputs(n):\n    return {'x': torch.randn(n)}\ndef reference(x):\n    return x.sin()\n"
    files = {"p.py": in_place, "t.py": trained, "adds.py": "def run(x, y, alpha): y.add_(x, alpha=alpha)"}
    common = {"sizes": SIZES}
    rivals = {"eager": {"reference": "eager"}, "graph": {"reference": "eager", "graph": True}}
    project.write(files).configure(
        s=common | {"problem": "p.py", "variants": {"adds": {"source": "adds.py", "arrays": "torch"}}},
        t=common | {"problem": "t.py", "arrays": "torch", "gradients": ["x"], "variants": rivals},
    )
    for study in "st":
        done = kernelrank("try", study, "--json", cwd=project.folder)
        for variant in json.loads(done.stdout)["variants"].values():
            assert "steady" in variant["sizes"]["only"]["clocks_ms"], (variant["message"], variant["notes"])


def test_a_failed_capture_leaves_the_callers_torch_usable():
    torch = pytest.importorskip("torch")

    def on_the_default_stream(x):
        with torch.cuda.stream(torch.cuda.default_stream()):
            return x.sin()

    frame = api.bench({"plain": torch.sin, "default": on_the_default_stream}, torch.randn(100_003, device="cuda"))
    assert list(frame["status"]) == ["ok", "ok"], repr(frame)
    assert torch.randn(5, device="cuda").isfinite().all()


def test_weights_that_the_calls_share_are_not_timed_in_l2():
    torch = pytest.importorskip("torch")
    weight = torch.randn(2048, 2048, device="cuda")
    functions = {"given": lambda x, w: w @ x, "hidden": lambda x, w: weight @ x}
    frame = api.bench(functions, torch.randn(2048, device="cuda"), weight, fixed="all", check=lambda **_: None)
    assert frame["speedup"].max() < 1.25, repr(frame)
