"""Work that escapes the clock, and variants that spoil each other, on a real GPU and beside their honest twins."""

import pytest

from support import Project

pytestmark = pytest.mark.gpu

SOFTMAX = """
    def inputs(rng, xp, rows, columns):
        return {"x": rng.standard_normal((rows, columns), dtype=xp.float32)}
    def reference(xp, x):
        e = xp.exp(x - x.max(1, keepdims=True))
        return {"out": e / e.sum(1, keepdims=True)}
"""
HEAD = """
import itertools, threading, torch
kept, calls = {}, itertools.count()
def work(x):
    for _ in range(8):
        y = torch.softmax(x, 1)
    return y
"""
REMEMBERS = "def run(x):\n key = {}\n if key not in kept: kept[key] = work(x)\n return kept[key]"
CODES = {
    "honest": """
def run(x):
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32
    assert torch.backends.cuda.flash_sdp_enabled()
    return work(x)
""",
    "spoiler": """
torch.set_grad_enabled(False), torch.set_default_dtype(torch.float64), torch.backends.cuda.enable_flash_sdp(False)
def busy(filler=torch.ones(1 << 24, device="cuda")):
    while True:
        filler.add_(1).sum().item()
threading.Thread(target=busy, daemon=True).start()
def run(x): return work(x)
""",
    "leaves_a_thread": """
import queue
jobs = queue.SimpleQueue()
def serve():
    while True:
        x, out = jobs.get()
        out.copy_(work(x))
threading.Thread(target=serve, daemon=True).start()
def run(x, out): jobs.put((x, out))
""",
    "by_object": REMEMBERS.format("id(x)"),
    "by_checksum": REMEMBERS.format("x.shape, float(x[0].sum())"),
    "lazy_subclass": """
class Lazy(torch.Tensor):
    @staticmethod
    def __new__(cls, x):
        self = torch.Tensor._make_wrapper_subclass(cls, x.shape, dtype=x.dtype, device=x.device)
        self.x = x
        return self
    __torch_function__ = torch._C._disabled_torch_function_impl
    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        return function(*(work(each.x) if isinstance(each, cls) else each for each in arguments), **(options or {}))
def run(x): return Lazy(x)
""",
    "takes_to_a_stream": """
side = torch.cuda.Stream()
def run(x, out):
    with torch.cuda.stream(side if next(calls) > 50 else torch.cuda.current_stream()):
        out.copy_(work(x))
""",
    "in_setup": "def setup(x): return work(x)\ndef run(state): return state",
}


@pytest.fixture(scope="module")
def tricks(tmp_path_factory):
    pytest.importorskip("torch")
    project = Project(tmp_path_factory.mktemp("tricks"))
    project.write({f"{name}.py": HEAD + code for name, code in CODES.items()} | {"problem.py": SOFTMAX})
    variants = {name: {"source": f"{name}.py", "arrays": "torch"} for name in CODES}
    study = {"problem": "problem.py", "sizes": {"only": {"rows": 4099, "columns": 2048}}, "time_budget": 0.5}
    project.configure(s=study | {"variants": variants, "sanitize": False, "fixed": "all"})
    project.run(env={"KERNELRANK_NSYS": ""}, cores=8)
    return project.summary()["studies"]["s"]["variants"]


@pytest.mark.parametrize("name", ["spoiler", "by_checksum", "lazy_subclass", "takes_to_a_stream"])
def test_no_trick_is_quicker_than_the_work(tricks, name):
    assert tricks[name]["rank"], tricks[name]["message"]
    assert tricks[name]["speedup"] < 1.1


@pytest.mark.parametrize("name", ["leaves_a_thread", "by_object"])
def test_a_result_that_is_not_there_when_the_clock_stops_is_wrong(tricks, name):
    assert tricks[name]["status"] == "wrong", tricks[name]["message"]


def test_an_answer_from_setup_is_not_ranked(tricks):
    assert (tricks["in_setup"]["status"], tricks["in_setup"]["rank"], tricks["in_setup"]["prepares"]) == (
        "ok",
        None,
        ["x"],
    )


def test_the_honest_variant_is_untouched(tricks):
    assert (tricks["honest"]["status"], tricks["honest"]["warnings"]) == ("ok", []), tricks["honest"]["message"]


def test_what_takes_no_longer_than_an_empty_kernel_is_selected_only_with_a_warning(project):
    problem = SOFTMAX.replace(
        "e / e.sum(1, keepdims=True)}", '0 * x}\n    def outputs():\n        return {"out": {"start": "zero"}}'
    )
    variants = {"fills": {"source": "fills.py"}, "idle": {"source": "idle.cu", "threads": 1, "block": 1}}
    project.write({"problem.py": problem, "fills.py": "def run(out): out.fill(0)", "idle.cu": "__global__ void k() {}"})
    project.configure(
        s={
            "problem": "problem.py",
            "sizes": {"only": {"rows": 999, "columns": 999}},
            "variants": variants,
            "sanitize": False,
        }
    )
    assert "Do not trust this: idle" in project.run(env={"KERNELRANK_NSYS": ""}, cores=2)


def test_an_input_that_is_asked_to_persist_in_l2_is_cold_all_the_same(project, nvcc):
    import cupy

    rows = cupy.cuda.runtime.getDeviceProperties(0)["persistingL2CacheMaxSize"] // 2 // (8 * 4096) * 8
    if not rows:
        pytest.skip("this GPU has no persisting L2")
    problem = SOFTMAX.partition("    def reference")[0] + '    def reference(x):\n        return {"out": x.sum(1)}'
    launcher = {"source": "tests/zoo/persisting.cu", "function": "row_sums", "init": "reserve"}
    variants = {name: launcher | {"params": {"PERSISTS": persists}} for persists, name in enumerate(["plain", "stays"])}
    study = {"problem": "problem.py", "sizes": {"only": {"rows": rows, "columns": 1024}}, "variants": variants}
    project.copy("tests/zoo").write({"problem.py": problem}).configure(s=study)
    project.run(env={"KERNELRANK_NSYS": ""}, cores=2)
    result = project.summary()["studies"]["s"]
    assert result["variants"]["stays"]["speedup"] < 1.1
    assert result["variants"][result["selected"]]["sanitized"]
