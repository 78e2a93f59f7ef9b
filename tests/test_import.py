"""`kernelrank import`, on look-alikes of the public formats."""

import dataclasses
import json

import pytest
from ruamel.yaml import YAML

import lookalikes
from kernelrank import config
from kernelrank.analysis import suite
from lookalikes import SOFTMAX, model_new
from studies import statuses
from support import NO_GPU, kernelrank


def imported(project, *arguments, status=0, env=None):
    done = kernelrank("import", *arguments, cwd=project.folder, env=env)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def studies_of(project):
    return YAML(typ="safe").load(project.read(config.DEFAULT_PATH))["studies"]


def quick(project, **keys):
    """With short timing and without torch.compile, which takes a minute on a CPU."""
    studies = studies_of(project)
    for study in studies.values():
        study.update({"time_budget": 0.05} | keys)
        study["variants"].pop("torch_compile", None)
    return project.configure(**studies)


def test_importing_needs_no_torch_and_runs_none_of_their_code(project):
    project.write({"p.py": SOFTMAX + "    open('ran', 'w')\n", "s.py": model_new("x") + "open('ran', 'w')\n"})
    project.write({"hidden/torch.py": "raise SystemExit('torch was imported')"})
    imported(project, "p.py", "s.py", "--name", "soft", env={"PYTHONPATH": str(project.folder / "hidden")})
    study = studies_of(project)["soft"]
    assert study["sizes"] == {"default": {"batch_size": 3, "dim": 50_021}}
    assert (study["baseline"], list(study["variants"])) == ("eager", ["eager", "torch_compile", "s"])
    assert study["variants"]["torch_compile"]["peer"] and not (project.folder / "ran").exists()


OWN = """# Mine.
x-common: &common {time_budget: 1}   # shared
studies:
    mine:   {variants: {ls: {command: 'ls'}}}  # größe

# The end.
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_rest_of_the_file_stays_as_it_was(project, encoding, newline):
    project.write({"p.py": SOFTMAX, "a.py": model_new("x"), "b.py": model_new("x"), config.DEFAULT_PATH: ""})
    path = project.folder / config.DEFAULT_PATH
    path.write_bytes(OWN.replace("\n", newline).encode(encoding))
    imported(project, "p.py", "a.py")
    imported(project, "p.py", "a.py", "b.py")
    before = path.read_bytes()
    assert "already" in imported(project, "p.py", "b.py") and path.read_bytes() == before
    text = before.decode(encoding)
    assert [line for line in text.split(newline) if line and line in OWN.split("\n")] == [
        *filter(None, OWN.split("\n"))
    ]
    assert list(YAML(typ="safe").load(text)["studies"]["p"]["variants"]) == ["eager", "torch_compile", "a", "b"]


@pytest.mark.parametrize(
    "text", ["", "studies:\n", "studies: {}", '{"studies": {"a": {"variants": {"ls": {"command": "ls"}}}}}']
)
def test_any_layout_takes_a_study(project, text):
    imported(project.write({"p.py": SOFTMAX, config.DEFAULT_PATH: text}), "p.py")
    assert studies_of(project)["p"]["format"] == "kernelbench"


REFUSED = [
    ({"p.py": "x = 1\n"}, ["p.py"], "is no problem"),
    ({}, ["gone.py"], "no such file"),
    ({"p.py": SOFTMAX.replace("get_init_inputs", "other")}, ["p.py"], "needs get_init_inputs"),
    ({"p.py": SOFTMAX + "    def (\n"}, ["p.py"], "p.py:"),
    ({"p.py": SOFTMAX, "s.py": "class Other: ...\n"}, ["p.py", "s.py"], "ModelNew"),
    (lookalikes.TASK | {"tasks/add_py/task.yml": "multi_gpu: true\n"}, ["tasks/add_py"], "multi_gpu"),
    (lookalikes.TASK | {"tasks/add_py/task.yml": "lang: cu\n"}, ["tasks/add_py"], "lang is cu"),
    (lookalikes.TASK | {"tasks/add_py/task.yml": "tests: [\n"}, ["tasks/add_py"], "not valid YAML"),
    ({"d.json": json.dumps(lookalikes.DEFINITION)}, ["d.json"], "no workloads"),
    ({"d.json": json.dumps(lookalikes.DEFINITION | {"op_type": "sampling"})}, ["d.json"], "sampling"),
    ({"d.json": json.dumps(lookalikes.DEFINITION | {"outputs": {"y": {"shape": [], "dtype": "float4_e2m1"}}})}, ["d.json"], "y is float4"),
    (lookalikes.SOL_EXECBENCH | {"scale/workload.jsonl": "{\n"}, ["scale"], "workload.jsonl:1"),
    (lookalikes.SOL_EXECBENCH | {"scale/solution_a.json": lookalikes.solution("a", {"../main.py": "x"})}, ["scale"], "leads out"),
]  # fmt: skip


@pytest.mark.parametrize(("files", "arguments", "cause"), REFUSED, ids=[case[2] for case in REFUSED])
def test_what_cannot_be_handled_is_refused_by_name(project, files, arguments, cause):
    assert cause in imported(project.write(files | {config.DEFAULT_PATH: OWN}), *arguments, status=2)
    assert project.read(config.DEFAULT_PATH) == OWN


def test_zeros_pass_kernelbench_and_not_here(project):
    files = {
        "zeros.py": model_new("torch.zeros_like(x)"),
        "same.py": model_new("x.exp() / x.exp().sum(1, keepdim=True)"),
    }
    imported(project.write(files | {"p.py": SOFTMAX}), "p.py", *files)
    result = quick(project).judge()
    assert statuses(result) == {"eager": "ok", "zeros": "wrong", "same": "fragile"}
    score = suite.suites({"s": dataclasses.replace(result, suite="all")})["all"].best
    assert (score.right, score.right_by_suite) == (0, 1)
    assert "KernelBench's own check passes it" in result.variants["zeros"].message
    assert result.variants["same"].fell_back and not result.variants["eager"].fell_back


def test_models_get_equal_weights_at_a_size_of_the_users_choice(project):
    new = lookalikes.LAYERS.replace("class Model(", "class ModelNew(")
    files = {"equal.py": new, "unbiased.py": new.replace("self.norm(self.linear(x))", "self.linear(x)")}
    imported(project.write(files | {"p.py": lookalikes.LAYERS}), "p.py", "p.py", *files)
    result = quick(project, sizes={"small": {"batch": 17, "features": 5}}).judge()
    assert statuses(result) == {"eager": "ok", "own_model": "ok", "equal": "ok", "unbiased": "wrong"}
    assert "[17, 10]" in json.dumps(result.shapes["small"].outputs[0].shape)


def test_a_gpu_mode_task(project):
    imported(project.write(lookalikes.TASK), "tasks/add_py/task.yml")
    study = studies_of(project)["add_py"]
    assert [*study["sizes"].values(), *study["check_sizes"].values()] == [{"size": 64}, {"size": 129}, {"size": 7}]
    result = quick(project).judge()
    assert statuses(result) == {"eager": "ok", "fused": "ok", "idle": "wrong", "sloppy": "wrong"}
    assert ["own check passes it" in result.variants[name].message for name in ("idle", "sloppy")] == [False, True]


@pytest.mark.parametrize(
    ("files", "folder", "name"),
    [(lookalikes.SOL_EXECBENCH, "scale", "sol_execbench"), (lookalikes.FLASHINFER_BENCH, "set", "flashinfer_bench")],
    ids=["sol", "flashinfer"],
)
def test_a_definition_with_its_workloads(project, files, folder, name):
    imported(project.write(files), folder)
    assert studies_of(project)["scale_h48"]["format"] == name
    result = quick(project).judge()
    assert statuses(result) == {"eager": "ok", "fills": "ok", "returns": "ok", "unscaled": "wrong"}
    assert list(result.variants["fills"].sizes) == ["rows=5", "rows=64"]


def test_a_folder_is_a_suite_and_a_broken_problem_is_a_row(project):
    slow = SOFTMAX.replace("return torch.softmax", "__import__('time').sleep(0.02)\n            return torch.softmax")
    project.write(
        {
            "level1/1_slow.py": slow,
            "level1/2_soft.py": SOFTMAX,
            "level1/10_broken.py": SOFTMAX.replace("torch.rand(", "torch.nothing("),
        }
    )
    project.write(
        {
            "mine/1_slow.py": model_new("x.softmax(1)"),
            "mine/2_soft.py": model_new("x * 0"),
            "mine/10_broken.py": model_new("x"),
        }
    )
    imported(project, "level1", "mine")
    quick(project).run(env=NO_GPU)
    summary = project.summary()
    suite = summary["suites"]["level1"]
    assert suite["studies"] == ["1_slow", "2_soft", "10_broken"]
    score = suite["variants"]["mine"]
    assert [score[key] for key in ("right", "fast_1", "fast_2")] == pytest.approx([1 / 3] * 3)
    assert score["geometric_mean"] == pytest.approx(summary["studies"]["1_slow"]["variants"]["mine"]["speedup"])
    page = project.read("results/report.html")
    assert "fast_1" in page and "nothing" in page and "fell back to torch" in page
