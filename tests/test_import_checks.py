"""Each public format's own rules for inputs and verdicts, on look-alikes, through `import` and `try`."""

import json

import pytest
import torch
from ruamel.yaml import YAML
from safetensors.torch import save_file

from kernelrank import config, suites
from kernelrank.config.variant import Dialect
from lookalikes import TASK
from support import NO_GPU, kernelrank


def tried(project, *paths, keys=None):
    """Imports one study, and gives its variants. `keys` are for the study, or for the variant of that name."""
    done = kernelrank("import", *paths, "--name", "s", cwd=project.folder)
    assert done.returncode == 0, done.stderr
    study = YAML(typ="safe").load(project.read(config.DEFAULT_PATH))["studies"]["s"] | {"time_budget": 0.05}
    study["variants"].pop("torch_compile", None)
    for name, value in (keys or {}).items():
        study["variants"][name].update(value) if name in study["variants"] else study.update({name: value})
    done = kernelrank("try", "s", "--json", cwd=project.configure(s=study).folder, env=NO_GPU)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stdout + done.stderr
    return json.loads(done.stdout)["variants"]


def wrong(variants):
    assert {each["status"] for each in variants.values()} <= {"ok", "wrong"}, variants
    return {name: each["message"] for name, each in variants.items() if each["status"] == "wrong"}


def definition(project, name, inputs, outputs, reference, solutions=None, sol=False, op_type="any", **workload):
    """Arrays are (dtype, *shape). Gives the paths to import."""
    sides = {
        side: {key: {"dtype": dtype, "shape": shape} for key, (dtype, *shape) in arrays.items()}
        for side, arrays in (("inputs", inputs), ("outputs", outputs))
    }
    workload = {"uuid": "a", "axes": {}, "inputs": workload.pop("sources", {})} | workload
    files = {
        "d.json": {"name": name, "op_type": op_type, "axes": {}, "reference": f"import torch\n{reference}"} | sides,
        "d.jsonl": workload if sol else {"definition": name, "workload": workload},
    }
    for key, code in (solutions or {}).items():
        spec = {"entry_point": "main.py::run", "destination_passing_style": False}
        sources = [{"path": "main.py", "content": f"import torch\n{code}"}]
        files[f"{key}.json"] = {"name": key, "definition": name, "spec": spec, "sources": sources}
    project.write({path: json.dumps(content) for path, content in files.items()})
    return list(files)


def adapter(project, sol=False):
    dialect = Dialect(True, (), "sol_execbench" if sol else "flashinfer_bench", str(project.folder / "d.jsonl"))
    return suites.adapted(str(project.folder / "d.json"), dialect, {}, "cpu")


X, Y = {"x": ("float32", 1000)}, {"y": ("float32", 1000)}
DOUBLED = "def run(x):\n    return 2 * x\n"


def spoiled(count):
    return f"def run(x):\n    return 2 * x + (torch.arange(1000) < {count})\n"


def test_flashinfer_lets_a_twentieth_of_a_mixture_of_experts_be_off_and_kernelrank_does_not(project):
    paths = definition(project, "experts", X, Y, DOUBLED, {"few": spoiled(49), "many": spoiled(51)}, op_type="moe")
    messages = wrong(tried(project, *paths))
    assert {name: "flashinfer-bench's own check passes it" in text for name, text in messages.items()} == {
        "few": True,
        "many": False,
    }


@pytest.mark.parametrize(
    ("name", "sol", "most"), [("gemm", False, 0), ("a_moe_fp8_block_scale_b", False, 50), ("moe", True, 10)]
)
def test_how_many_elements_may_be_off(project, name, sol, most):
    definition(project, name, X, Y, DOUBLED, sol=sol)
    ones, check = torch.ones(1000), adapter(project, sol).objection
    passed = [off for off in range(99) if not check({"y": ones + (torch.arange(1000) < off)}, {"y": ones}, {})]
    assert passed == list(range(most + 1))


def test_sol_execbench_does_not_count_excused_infinities_as_matches(project):
    definition(project, "masked", X, Y, DOUBLED, sol=True, tolerance={"allow_negative_inf": True})
    want, check = torch.ones(1000).masked_fill(torch.arange(1000) >= 200, -torch.inf), adapter(project, True).objection
    assert check({"y": want + (torch.arange(1000) < 1)}, {"y": want}, {}) is None
    assert "3 of 200" in check({"y": want + (torch.arange(1000) < 3)}, {"y": want}, {})


def attention(result):
    return (
        "def run(x):\n"
        "    lse = x.logsumexp(1).masked_fill(torch.arange(6) == 2, -torch.inf)\n"  # an empty row
        f"    return {result}\n"
    )


def test_sparse_attention_may_leave_out_its_second_output_but_not_get_it_wrong(project):
    solutions = {
        "alone": attention("x.softmax(1)"),
        "alone_and_off": attention("x.softmax(0)"),
        "shifted": attention("x.softmax(1), lse + 0.005"),
    }
    name, outputs = (
        "dsa_sparse_attention_h16_ckv512_kpe64_topk2048_ps64",
        {"y": ("float32", 6, 9), "lse": ("float32", 6)},
    )
    paths = definition(project, name, {"x": ("float32", 6, 9)}, outputs, attention("x.softmax(1), lse"), solutions)
    messages = wrong(tried(project, *paths))
    assert list(messages) == ["alone_and_off", "shifted"]
    assert "y: " in messages["alone_and_off"] and "passes it" not in messages["alone_and_off"]
    assert "lse: 5 of 6" in messages["shifted"] and "the amended flashinfer-bench's own check" in messages["shifted"]


def indexer(picked):
    return (
        "def run(q_index_fp8, k_index_cache_fp8, weights, seq_lens, block_table):\n"
        "    pages = k_index_cache_fp8.flatten(1)\n"
        "    keys = pages[:, : 64 * 16].reshape(-1, 16).view(torch.float8_e4m3fn).float()\n"
        "    keys = keys * pages[:, 64 * 16 :].reshape(-1, 4).view(torch.float32)\n"
        "    assert abs(keys.std() - 1) < 0.05\n"
        "    tokens = (block_table[0, :, None] * 64 + torch.arange(64)).flatten()[: seq_lens[0]]\n"
        "    scores = (weights[0, :, None] * (q_index_fp8[0].float() @ keys[tokens].T).relu()).sum(0)\n"
        "    best = tokens[scores.argsort(descending=True)].int()\n"
        f"    return ({picked})[None]\n"
    )


@pytest.fixture
def top_k(project):
    recorded = {
        "seq_lens": torch.tensor([63_990], dtype=torch.int32),
        "block_table": torch.arange(1000, dtype=torch.int32).flip(0)[None],
        "weights": torch.ones(1, 4),
    }
    save_file(recorded, project.folder / "recorded.safetensors")
    inputs = {
        "q_index_fp8": ("float8_e4m3fn", 1, 4, 16),
        "k_index_cache_fp8": ("int8", 1000, 64, 1, 20),
        "weights": ("float32", 1, 4),
        "seq_lens": ("int32", 1),
        "block_table": ("int32", 1, 1000),
    }
    sources = {key: {"type": "safetensors", "path": "recorded.safetensors", "tensor_key": key} for key in recorded}
    solutions = {"reversed": indexer("best[:2048].flip(0)"), "gap": indexer("torch.cat([best[:200], best[201:2049]])")}
    outputs = {"picked": ("int32", 1, 2048)}
    return definition(
        project, "dsa_topk_indexer_a", inputs, outputs, indexer("best[:2048]"), solutions, sources=sources
    )


def test_a_top_k_is_right_in_any_order_and_wrong_without_one_of_the_best(project, top_k):
    ((name, message),) = wrong(tried(project, *top_k)).items()
    assert name == "gap" and "lacks a token in row 0" in message and "own check passes it" in message


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [(lambda best: best[1], "2047 different"), (lambda best: -1, "among 2047"), (lambda best: 63, "not of that")],
)
def test_a_top_k_names_each_token_once_and_only_its_own(project, top_k, tokens, cause):
    problem = adapter(project)
    expected = problem.expected(inputs := problem.inputs(0))
    got = expected["picked"].clone()
    got[0, 0] = tokens(got[0])
    assert cause in problem.objection({"picked": got}, expected, inputs)


def test_a_reference_may_read_its_own_source_and_return_another_dtype_than_is_declared(project):
    reference = "@torch.jit.script\ndef twice(x):\n    return 2 * x\ndef run(x):\n    return twice(x).double()\n"
    solutions = {name: f"def run(x):\n    return (2 * x).{name}()\n" for name in ("double", "half")}
    messages = wrong(tried(project, *definition(project, "twice", X, Y, reference, solutions, sol=True)))
    assert list(messages) == ["half"] and "returned float16[1000], expected float32[1000]" in messages["half"]


def test_four_bit_floats_are_normal_values_rounded(project):
    definition(project, "narrow", {"x": ("float4_e2m1", 300, 400)}, Y, DOUBLED, sol=True)
    packed = adapter(project, True).inputs(0)["x"]
    assert (packed.dtype, packed.shape) == (torch.float4_e2m1fn_x2, (300, 200))
    sizes, codes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]), packed.view(torch.uint8).long()
    values = torch.cat([sizes, -sizes])[torch.stack([codes % 16, codes // 16])]
    assert [values.mean().item(), values.std().item()] == pytest.approx([0, 1], abs=0.03)


def test_recorded_inputs_are_found_as_sol_execbench_finds_them_or_the_cause_is_named(project, tmp_path, monkeypatch):
    source = {"type": "safetensors", "path": "data/traces/blob/x.safetensors", "tensor_key": "x"}
    definition(project, "recorded", X, Y, DOUBLED, sol=True, sources={"x": source})
    problem, path = adapter(project, True), tmp_path / "elsewhere/blob/x.safetensors"
    path.parent.mkdir(parents=True)
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="Set FLASHINFER_TRACE_DIR"):
        problem.inputs(0)
    monkeypatch.setenv("FLASHINFER_TRACE_DIR", str(tmp_path / "elsewhere"))
    with pytest.raises(ValueError, match="git lfs pull"):
        problem.inputs(0)
    for tensors, cause in (({"z": torch.ones(1000)}, "tensor 'x'"), ({"x": torch.ones(1000).half()}, "float16")):
        save_file(tensors, path)
        with pytest.raises(ValueError, match=cause):
            problem.inputs(0)
    save_file({"x": torch.arange(1000.0)}, path)
    assert problem.inputs(0)["x"].tolist() == list(range(1000))


def model(result, second=None):
    """A KernelBench problem with this second input, or without one a solution."""
    code = f"import torch\nclass Model{'' if second else 'New'}(torch.nn.Module):\n"
    code += f"    def forward(self, x, y):\n        return {result}\n"
    inputs = f"def get_inputs():\n    return [torch.rand(7, 900), {second}]\ndef get_init_inputs():\n    return []\n"
    return code + (inputs if second else "")


MASK, CLASSES = "torch.rand(7, 900) < 0.5", "torch.randint(0, 900, (7,))"
LOSS = "torch.nn.functional.cross_entropy(x, y)"


def test_a_kernelbench_solution_gets_a_mask_as_floats(project):
    project.write({"p.py": model("x * y", MASK), "floats.py": model("torch.lerp(0 * x, x, y)")})
    variants = tried(project, "p.py", "floats.py")
    assert wrong(variants) == {} and "amended" not in json.dumps(variants)


def test_kernelbench_indices_stay_whole_and_a_loss_keeps_its_shape(project):
    files = {
        "right.py": model("-x.log_softmax(1).gather(1, y[:, None]).mean()"),
        "boxed.py": model(f"{LOSS}[None]"),
        "excused.py": model(f"{LOSS}[None]"),
        "number.py": model(f"{LOSS}.item()"),
    }
    project.write(files | {"p.py": model(LOSS, CLASSES)})
    variants = tried(project, "p.py", *files, keys={"excused": {"tolerance": 1e-4}})
    assert {name: text.partition("returned ")[2] for name, text in wrong(variants).items()} == {
        "boxed": "float32[1], expected float32[]",
        "number": "a number, expected float32[]",
    }
    assert "the amended KernelBench's check" in json.dumps(variants["right"])


@pytest.mark.parametrize(
    ("result", "second", "size", "dtype", "amended"),
    [
        ("x * y", MASK, {"dtype": "bfloat16"}, torch.bfloat16, False),
        ("x * y", MASK, {"integers": "kept"}, torch.bool, True),
        ("torch.where(y, x, 0)", MASK, {}, torch.bool, True),
        ("x[:, y.long()]", CLASSES, {}, torch.float32, False),
        ("x[:, y.long()]", CLASSES, {"dtype": "bfloat16"}, torch.int64, True),
        ("torch.nn.functional.dropout(x) + y", "torch.rand(900)", {}, torch.float32, True),
    ],
)
def test_where_kernelbench_is_followed_and_where_amended(project, result, second, size, dtype, amended):
    project.write({"p.py": model(result, second)})
    problem = suites.adapted(str(project.folder / "p.py"), Dialect(True, (), "kernelbench"), size, "cpu")
    problem.expected(inputs := problem.inputs(0))
    assert (inputs["y"].dtype, problem.amended) == (dtype, amended)


def task(result, passes, **solutions):
    reference = (
        "import torch\n"
        "def generate_input(size, seed):\n"
        "    return torch.rand(size, generator=torch.Generator().manual_seed(seed))\n"
        f"def ref_kernel(x):\n    return {result}\n"
        f"def check_implementation(x, got):\n    want = ref_kernel(x)\n    return {passes}, 'it differs'\n"
    )
    files = {f"{name}.py": f"def custom_kernel(x):\n    return {code}\n" for name, code in solutions.items()}
    listing = {path: text for path, text in TASK.items() if "solutions" not in path}
    return listing | {f"tasks/add_py/{name}": text for name, text in (files | {"reference.py": reference}).items()}


def test_a_gpu_mode_checker_that_takes_any_dtype(project):
    solutions = {"single": "x.cumsum(0)", "half": "x.cumsum(0).half()", "stated": "x.cumsum(0).half()"}
    project.write(task("x.double().cumsum(0)", "bool((got - want).abs().max() < 0.1)", **solutions))
    messages = wrong(tried(project, "tasks/add_py", keys={"stated": {"tolerance": 2e-3}}))
    assert list(messages) == ["half"]
    assert "passes it at every size" in messages["half"] and "GPU MODE's own check passes it" in messages["half"]


def test_a_gpu_mode_checker_that_insists_on_its_dtype(project):
    solutions = {"single": "x.cumsum(0)", "double": "x.double().cumsum(0)"}
    project.write(task("x.double().cumsum(0)", "torch.allclose(got, want)", **solutions))
    messages = wrong(tried(project, "tasks/add_py"))
    assert list(messages) == ["single"] and "returned float32[7], expected float64[7]" in messages["single"]


NORMED = """
import torch
from torch import nn
class {name}(nn.Module):
    def __init__(self, width):
        super().__init__()
        {layers}
    def forward(self, x):
        return {result}
"""


def test_a_models_default_parameters_matter_and_its_own_weights_are_named(project):
    usual, inputs = "self.mix, self.norm = nn.Linear(width, width), nn.LayerNorm(width)", "torch.randn(9, 33)"
    renamed = "self.mix = nn.Linear(width, width); self.gamma, self.beta = map(nn.Parameter, (torch.ones(width), torch.zeros(width)))"
    solutions = {
        "renamed": (renamed, "nn.functional.layer_norm(self.mix(x), (33,), self.gamma, self.beta)"),
        "bare": (usual, "nn.functional.layer_norm(self.mix(x), (33,))"),
        "own": (f"{usual}; nn.init.normal_(self.mix.weight)", "self.norm(self.mix(x))"),
    }
    files = {
        f"{key}.py": NORMED.format(name="ModelNew", layers=layers, result=result)
        for key, (layers, result) in solutions.items()
    }
    problem = NORMED.format(name="Model", layers=usual, result="self.norm(self.mix(x))")
    problem += f"def get_inputs(): return [{inputs}]\ndef get_init_inputs(): return [33]\n"
    found = tried(project.write(files | {"p.py": problem}), "p.py", *files)
    assert [found[key]["status"] for key in solutions] == ["ok", "fragile", "wrong"], [
        each["message"] for each in found.values()
    ]
    assert "norm.weight, norm.bias" in found["bare"]["message"] and "`fixed: [parameters]`" in found["bare"]["message"]
    assert "Its weights differ from the reference's: mix.weight." in found["own"]["message"]
    assert "bug" not in found["own"]["message"]


GATE = """
    import torch

    class {name}(torch.nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.mix = torch.nn.Linear(32, channels)
            self.mix.weight.data /= 16
            self.mix.weight.data[1::2, 0] = self.mix.weight.data[::2, 0] + 1e-5

        def forward(self, x):
            return torch.nn.functional.linear(x, self.mix.weight{rounding}).softmax(1).sigmoid()

    rows = 8000

    def get_inputs():
        return [torch.randn(rows, 32)]

    def get_init_inputs():
        return [64]
"""


def test_weights_that_are_rounded_more_coarsely_make_no_solution_fragile_at_a_near_tie(project):
    rounded = GATE.format(name="ModelNew", rounding=".bfloat16().float()")
    project.write({"p.py": GATE.format(name="Model", rounding=""), "rounded.py": rounded})
    assert wrong(tried(project, "p.py", "rounded.py")) == {}
