"""An exported folder, imported from elsewhere once its project is gone."""

import json
import shutil
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

from kernelrank.dispatch.arrays import layout_of
from kernelrank.dispatch.calling import Call
from kernelrank.dispatch.choosing import Chooser
from kernelrank.dispatch.table import Choice, Code, Form, Output, Table
from kernelrank.support.nesting import Slot
from support import NO_GPU, Project, kernelrank

SCALING = """
    import numpy as np

    def inputs(rng, rows, columns):
        return {"x": rng.standard_normal((rows, columns), dtype=np.float32), "alpha": 2.0}

    def reference(x, alpha, columns):
        assert columns == x.shape[1]
        return {"out": alpha * x.astype(np.float64)}

    def outputs():
        return {"out": {"dtype": "float32"}}
"""
# Each is the quicker at one size, and leaves its name where the test finds it.
FOR_ROWS = """
    import builtins, time
    {imports}

    def run(x, alpha, out, rows, PAUSE):
        builtins.ran = ("{name}", rows, PAUSE)
        time.sleep(PAUSE + (0 if {quick} else 0.006))
        {scale}(x, alpha, out)
"""


def used(folder, code, without_kernelrank=True):
    """What the code prints, with the package as `made`."""
    blocked = "sys.modules['kernelrank'] = None; " * without_kernelrank
    head = f"import sys, builtins; {blocked}sys.path.insert(0, {str(folder.parent)!r}); import {folder.name} as made\n"
    tail = "\nassert not {'snakemake', 'pandas', 'matplotlib'} & sys.modules.keys()"
    done = subprocess.run(
        [sys.executable, "-I", "-c", head + textwrap.dedent(code) + tail], cwd="/", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def exported(project, folder, *options):
    done = kernelrank("export", "s", "-o", folder, *options, cwd=project.folder, env=NO_GPU)
    assert done.returncode == 0, done.stderr
    return done.stderr


def measured(project, files, **study):
    variants = study.pop("variants", None) or {"v": {"source": "v.py", "arrays": study.get("arrays", "numpy")}}
    project.write(files).configure(s={"problem": "problem.py", "time_budget": 0.1, "variants": variants} | study)
    project.run(env=NO_GPU)
    assert project.summary()["studies"]["s"]["selected"], project.read("results/report.md")
    return project


@pytest.fixture(scope="module")
def two_winners(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    files = {
        "problem.py": SCALING,
        "my-kernels/few.py": FOR_ROWS.format(
            name="few", quick="rows < 20", imports="import helper", scale="helper.scale"
        ),
        "my-kernels/helper.py": "from common.maths import (\n    scale,\n)\n",
        "other/many.v2.py": FOR_ROWS.format(
            name="many", quick="rows > 20", imports="import os, common.maths", scale="common.maths.scale"
        ),
        "other/wrong.py": "def run(x):\n    return x + 1\n",
        "common/maths.py": "import numpy\ndef scale(x, alpha, out):\n    numpy.multiply(x, alpha, out)\n",
    }
    variants = {
        "few": {"source": "my-kernels/few.py", "arrays": "numpy", "params": {"PAUSE": [0.005, 0.001]}},
        "many": {"source": "other/many.v2.py", "arrays": "numpy", "params": {"PAUSE": 0.002}},
        "wrong": {"source": "other/wrong.py", "arrays": "numpy"},
    }
    sizes = {"small": {"rows": 8, "columns": 8}, "large": {"rows": 64, "columns": 64}}
    project = measured(
        Project(root / "project"), files, sizes=sizes, check_sizes=[{"rows": 3, "columns": 3}], variants=variants
    )
    exported(project, root / "made")
    shutil.copytree(root / "made", root / "elsewhere/renamed")
    return project, root / "elsewhere/renamed"


CALL = """
    import numpy as np

    def call(x, alpha=2.0, **more):
        builtins.ran = None
        out = made.run(x=x, alpha=alpha, **more)["out"]
        assert out.dtype == np.float32 and np.allclose(out, alpha * x)
        print(builtins.ran, made.counts()["fallbacks"])

    draw = lambda *shape: np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
"""


def test_each_size_goes_to_its_winner_with_its_params(two_winners):
    said = used(
        two_winners[1], CALL + "    call(draw(8, 8)); call(draw(64, 64)); call(draw(8, 8), 3.0); call(draw(3, 3))"
    )
    assert said == ["('few', 8, 0.001) 0", "('many', 64, 0.002) 0", "('few', 8, 0.001) 0", "('few', 3, 0.001) 0"]


def test_what_was_never_checked_goes_to_the_reference_and_is_counted(two_winners):
    said = used(two_winners[1], CALL + "    call(draw(9, 5)); call(draw(8, 8).T); call(draw(8, 8).astype(float))")
    assert said == ["None 1", "None 2", "None 3"]


def test_the_nearest_size_gets_the_numbers_of_the_real_one(two_winners):
    calls = "    call(draw(9, 5), nearest=True); call(draw(50, 70), nearest=True); call(draw(9, 5).T, nearest=True)"
    assert used(two_winners[1], CALL + calls) == ["('few', 9, 0.001) 0", "('many', 50, 0.002) 0", "None 1"]


def test_a_misspelt_input_is_named(two_winners):
    code = "try:\n    made.run(y=1, alpha=2.0)\nexcept TypeError as error:\n    print(error)"
    assert used(two_winners[1], code) == ["s: run() got 'y'. Its inputs are: alpha, x"]


def test_one_variants_files_import_each_other_from_the_folder(two_winners, tmp_path):
    project = two_winners[0]
    project.write({"other/beside.py": ""})
    exported(project, tmp_path / "one", "--variant", "many")
    assert (tmp_path / "one/other/many.v2.py").exists() and not list(tmp_path.glob("one/**/few.py"))
    assert used(tmp_path / "one", CALL + "    call(draw(8, 8))") == ["('many', 8, 0.002) 0"]


def test_a_wrong_or_stale_variant_is_exported_only_on_request_and_says_so(two_winners, tmp_path):
    project, folder = two_winners[0], tmp_path / "made"
    assert "wrong is wrong" in exported(project, folder, "--variant", "wrong")
    warned = subprocess.run([sys.executable, "-c", "import made"], cwd=tmp_path, capture_output=True, text=True)
    assert "wrong is wrong" in warned.stderr
    assert exported(project, folder) == "" and not list(folder.glob("_project/**/wrong.py"))
    for name in ("few", "many"):
        path = project.folder / {"few": "my-kernels/helper.py", "many": "other/many.v2.py"}[name]
        path.write_text((before := path.read_text()) + "edited = 1\n")
        assert f"{name} has changed" in kernelrank("export", "s", "-o", folder, cwd=project.folder).stderr
        assert f"{name} has changed" in exported(project, folder, "--variant", name)
        path.write_text(before)


def test_a_package_of_the_users_is_not_overwritten(two_winners, tmp_path):
    (tmp_path / "__init__.py").write_text("mine = 1\n")
    done = kernelrank("export", "s", "-o", tmp_path, cwd=two_winners[0].folder)
    assert done.returncode == 2 and [path.read_text() for path in tmp_path.iterdir()] == ["mine = 1\n"]


def test_state_never_makes_a_result_stale_or_overwrites_an_earlier_one(project, tmp_path):
    problem = """
        def inputs(rng, n):
            return {"table": rng.standard_normal(n), "parts": [rng.standard_normal(n), rng.standard_normal(n)], "total": rng.standard_normal(n)}

        def reference(table, parts, total):
            return {"out": 2 * table + parts[0], "total": total + parts[1]}
    """
    variant = """
        import builtins, pathlib, numpy

        def setup(table):
            builtins.set_ups = getattr(builtins, "set_ups", 0) + 1
            return float((pathlib.Path(__file__).parent / "factor.txt").read_text()) * table, numpy.empty_like(table)

        def run(state, parts, total):
            total += parts[1]
            return numpy.add(state[0], parts[0], state[1])
    """
    files = {"problem.py": problem, "v.py": variant, "factor.txt": "2"}
    exported(measured(project, files, sizes={"only": {"n": 300}}, depends="factor.txt"), tmp_path / "made")
    code = """
        import numpy as np, torch
        for xp in (np, torch):
            table, parts, total = (full := lambda value: xp.full((300,), value, dtype=xp.float64))(1), [full(10), full(100)], full(0)
            first = made.run(table=table, parts=parts, total=total)
            table += 1
            second = made.run(table=table, parts=parts, total=total)
            print(float(first["out"][0]), float(second["out"][0]), float(total[0]), type(second["out"]) is type(table))
        held, builtins.set_ups = made.prepare(table=np.ones(300)), 0
        outs = [held(parts=[np.full(300, float(k))] * 2, total=np.zeros(300))["out"] for k in range(5)]
        total = np.zeros(7)
        made.run(table=np.ones(7), parts=[np.ones(7)] * 2, total=total)
        print([int(out[0]) for out in outs], builtins.set_ups, total[0], made.counts()["fallbacks"])
    """
    assert used(tmp_path / "made", code) == ["12.0 14.0 200.0 True"] * 2 + ["[2, 3, 4, 5, 6] 1 1.0 1"]


GATED = """
    import torch

    def inputs(n):
        return {"x": torch.randn(n, 16), "gate": torch.randn(16), "scale": 0.5}

    def reference(x, gate, scale):
        return x * torch.sigmoid(gate) * scale
"""
BY_AUTOGRAD = """
    import builtins, torch

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            ctx.save_for_backward(x, y)
            return torch.from_numpy(x.detach().numpy() * y.detach().numpy())

        @staticmethod
        def backward(ctx, upstream):
            builtins.went_back = True
            x, y = ctx.saved_tensors
            return upstream * y, (upstream * x).sum(0)

    def run(x, gate, scale):
        return Product.apply(x, torch.sigmoid(gate) * scale)
"""
BY_HAND = """
    import builtins, torch

    def run(x, gate, scale, grad_out, out, grad_x, grad_gate):
        builtins.went_back = True
        opened = torch.sigmoid(gate)
        out[...] = x * opened * scale
        grad_x[...] = grad_out * opened * scale
        grad_gate[...] = (grad_out * x).sum(0) * opened * (1 - opened) * scale
"""


@pytest.mark.parametrize("variant", [BY_AUTOGRAD, BY_HAND], ids=["autograd", "by_hand"])
def test_the_operator_has_its_fake_form_and_its_backward_pass(project, tmp_path, variant):
    study = {"arrays": "torch", "gradients": ["x", "gate"], "sizes": {"only": {"n": 32}}}
    exported(measured(project, {"problem.py": GATED, "v.py": variant}, **study), tmp_path / "made")
    code = """
        import torch
        for rows in (32, 5):
            x, gate = torch.randn(rows, 16, requires_grad=True), torch.randn(16, requires_grad=True)
            torch.library.opcheck(made.op, (x, gate, 0.5))
            loss = lambda run: run(x=x, gate=gate, scale=0.5).square().sum()
            wanted = torch.autograd.grad(loss(lambda x, gate, scale: x * gate.sigmoid() * scale), (x, gate))
            for run in (made.run, torch.compile(lambda **named: made.run(**named), fullgraph=True, backend="aot_eager")):
                builtins.went_back = False
                torch.testing.assert_close(torch.autograd.grad(loss(run), (x, gate)), wanted)
                print(builtins.went_back)
    """
    assert used(tmp_path / "made", code) == ["True", "True", "False", "False"]


def test_the_operator_declares_what_it_changes_for_a_problem_in_numpy(project, tmp_path):
    problem = """
        def inputs(rng, n):
            return {"x": rng.standard_normal(n), "total": rng.standard_normal(n)}

        def reference(x, total):
            return {"total": total + x, "head": x[: len(x) // 2] * 2}
    """
    variant = "def run(x, total):\n    total += x\n    return x[: len(x) // 2] * 2\n"
    exported(measured(project, {"problem.py": problem, "v.py": variant}, sizes={"only": {"n": 300}}), tmp_path / "made")
    (tmp_path / "with_torch.py").write_text("import torch\nfrom made import *\n")
    code = """
        import torch
        step = torch.compile(lambda x, total: made.run(x=x, total=total)["head"] + 1, fullgraph=True, backend="aot_eager")
        for n in (300, 10):
            x, total = torch.ones(n, dtype=torch.float64), torch.zeros(n, dtype=torch.float64)
            print(list(step(x, total).shape), float(total.mean()))
            torch.library.opcheck(made.op, (x, total), test_utils=("test_schema", "test_faketensor"))
    """
    assert used(tmp_path / "with_torch", code) == ["[150] 1.0", "[5] 1.0"]


def test_the_reference_is_exported_where_it_wins(project, tmp_path):
    variant = "import time, torch\ndef run(x, gate, scale):\n    time.sleep(0.005)\n    return x * torch.sigmoid(gate) * scale\n"
    variants = {"v": {"source": "v.py"}, "eager": {"reference": "eager"}}
    study = {"arrays": "torch", "sizes": {"only": {"n": 32}}, "variants": variants}
    exported(measured(project, {"problem.py": GATED, "v.py": variant}, **study), tmp_path / "made")
    code = "import torch; print(float(made.run(x=torch.ones(32, 16), gate=torch.zeros(16), scale=0.5).mean()), made.counts())"
    assert used(tmp_path / "made", code) == ["0.25 {'calls': 1, 'fallbacks': 0}"]
    assert json.loads((tmp_path / "made/params.json").read_text())["by_size"]["only"]["variant"] == "eager"


def test_code_that_needs_aligned_arrays_gets_no_others():
    torch = pytest.importorskip("torch")
    whole, ran = torch.ones(12), SimpleNamespace(run=lambda x: 2 * x)
    form = Form(
        {}, {"x": layout_of(whole[:8])}, {}, {"out": Output((8,), "float32")}, {"out": Slot("out")}, Choice("v")
    )
    chooser = Chooser(Table("s", {"only": form}, {"v": Code("v", alignment=16)}), lambda *_: (ran, []))

    assert [bool(chooser.counted({"x": whole[start : start + 8]}).call) for start in (0, 1, 4, 3)] == [True, False] * 2
    assert chooser.fallbacks == 2


def test_a_call_that_differs_in_any_way_from_the_last_is_decided_anew():
    torch = pytest.importorskip("torch")
    usual, ran = {"x": torch.ones(4, 4), "n": 1, "window": (3, 3)}, SimpleNamespace(run=lambda x: 2 * x)
    form = Form({}, {"x": layout_of(usual["x"])}, {"n": 1, "window": (3, 3)}, {}, {}, Choice("v"))
    chooser = Chooser(Table("s", {"only": form}, {"v": Code("v")}), lambda *_: (ran, []))
    tensors = torch.ones(4, 5), torch.ones(4, 4).T, torch.ones(4, 4).double(), None
    others = {"n": 2}, {"n": torch.ones(1)}, {"more": 1}, {"window": (3, 4)}, {"window": (3, torch.full((), 3))}

    for other in [*({"x": each} for each in tensors), *others]:
        assert [bool(chooser.choose(each).call) for each in (usual, usual, usual | other)] == [True, True, False], other


@pytest.mark.parametrize("name", ["scale", "lambda", "a.b", "it's", "ﬁt"])
def test_a_variant_gets_each_input_by_its_own_name_whatever_that_is(name):
    inputs, ran = {"x": np.ones(4), name: 3}, SimpleNamespace(run=lambda x, **rest: x * rest[name])
    outputs, results = {"out": Output((4,), "float64")}, {"out": Slot("out")}
    form = Form({}, {"x": layout_of(inputs["x"])}, {name: 3}, outputs, results, Choice("v"))
    call = Call(ran, [], Code("v", library="numpy"), form, inputs)

    assert [call(inputs | {name: factor})["out"].tolist() for factor in (3, 5)] == [[3] * 4, [5] * 4]
