"""What it means to be fragile, and when a harder case counts."""

import json

import ml_dtypes
import numpy as np
import pytest

from kernelrank import api
from support import NO_GPU, kernelrank
from watching import watching

SOFTMAX = """
    import numpy as np

    def inputs(rng, n):
        return {"x": rng.standard_normal((n, 32), dtype=np.float32)}

    def reference(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return {"y": e / e.sum(1, keepdims=True)}
"""
VARIANT = """
    import os, time
    import numpy as np

    def run(x, HOW):
        time.sleep(0.003 * (HOW == "safe"))
        if HOW == "dies" and x.max() > 100:
            os.abort()
        e = np.exp(x - x.max(1, keepdims=True) * (HOW != "naive"))
        return e / e.sum(1, keepdims=True)
"""


def softmax(project, hows, **keys):
    variants = {name: {"source": "v.py", "arrays": "numpy", "params": {"HOW": how}} for name, how in hows.items()}
    study = {"problem": "problem.py", "sizes": {"only": {"n": 32}}, "time_budget": 0.02, "variants": variants}
    return project.write({"problem.py": SOFTMAX, "v.py": VARIANT}).configure(s=study | keys)


def test_a_fragile_variant_is_timed_and_shown_and_never_selected(project):
    targets = [{"variant": "naive", "speedup": "> 1"}, {"variant": "safe", "over": "naive", "speedup": "< 1"}]
    output = softmax(project, {"safe": "safe", "naive": "naive", "dies": "dies"}, targets=targets).run()
    study = project.summary()["studies"]["s"]
    naive, dies = study["variants"]["naive"], study["variants"]["dies"]
    assert (study["selected"], naive["status"], naive["rank"], dies["status"]) == ("safe", "fragile", None, "fragile")
    assert naive["speedup"] > 1 and dies["final_ms"] and dies["message"].startswith("x times 100: the process")
    assert [target["status"] for target in study["targets"]] == ["not_measured", "pass"]
    assert "naive: fragile: x times 100: nan where" in output and "<code>fixed: [x]</code>" in project.read(
        "results/report.html"
    )
    assert kernelrank("try", "s", "naive", cwd=project.folder, env=NO_GPU).returncode == 1
    assert "naive is fragile" in kernelrank("export", "s", "--variant", "naive", "-o", "out", cwd=project.folder).stderr


@pytest.mark.parametrize("fixed", [["x"], "all"])
def test_fixed_inputs_are_left_alone(project, fixed):
    assert softmax(project, {"safe": "safe", "naive": "naive"}).judge().selected == "safe"
    result = softmax(project, {"safe": "safe", "naive": "naive"}, fixed=fixed).judge(reuse=True)
    assert (result.selected, result.variants["naive"].harder_cases) == ("naive", 0)


def test_a_misspelt_input_stays_harder_and_is_named(project):
    result = softmax(project, {"naive": "naive"}, fixed=["xx"]).judge()
    assert result.selected is None and any("`fixed`: unknown input 'xx'" in text for text in result.warnings)


def test_a_fragile_baseline_still_gives_speedups(project):
    result = softmax(project, {"naive": "naive", "safe": "safe"}).judge()
    assert result.selected == "safe" and result.variants["safe"].speedup < 1 and result.verdict == "failed"


def test_a_sweep_leaves_its_fragile_points_out(project):
    sweep = softmax(project, {"sweep": ["naive", "safe"]}).judge().variants["sweep"]
    assert (sweep.status, sweep.sizes["only"].point) == ("ok", "HOW=safe")
    assert [point.status for point in sweep.points] == ["fragile", "ok"]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_case_counts_only_if_something_passes_it_in_the_outputs_precision(project, library):
    wide, narrow = {"numpy": (".astype('f4')", ".astype('f2')"), "torch": (".float()", ".half()")}[library]
    drawn = "rng.standard_normal(n)" if library == "numpy" else "torch.randn(n)"
    body = "(x): return ((x{0} * x{0}) ** 0.5)" + narrow
    problem = f"import {library}\ndef inputs(rng, n): return {{'x': {drawn}{narrow}}}\ndef reference"
    project.write({"problem.py": problem + body.format(wide), "wide.py": "def run" + body.format(wide)})
    project.write({"narrow.py": "def run" + body.format("")})
    study = {"problem": "problem.py", "sizes": {"only": {"n": 1001}}, "time_budget": 0.001}
    study |= {"arrays": "torch"} if library == "torch" else {}
    for names, status in ((["narrow"], "ok"), (["narrow", "wide"], "fragile")):
        variants = {name: {"source": f"{name}.py", "arrays": library} for name in names}
        assert project.configure(s=study | {"variants": variants}).judge().variants["narrow"].status == status


def test_a_variant_that_prepares_an_input_is_set_up_again_for_each_case(project):
    variant = """
        import numpy as np
        def setup(x):
            return x - x.max(1, keepdims=True)
        def run(state):
            return np.exp(state) / np.exp(state).sum(1, keepdims=True)
    """
    softmax(project, {"prepares": "safe"}).write({"v.py": variant})
    found = project.judge().variants["prepares"]
    assert (found.status, found.prepares, found.harder_cases) == ("ok", ["x"], 7)


def test_a_check_with_a_fixed_limit_raises_no_alarm_on_large_inputs_and_still_finds_nan(project):
    problem = """
        import numpy as np
        def inputs(rng, n):
            return {"x": rng.standard_normal((n, 32), dtype=np.float32)}
        def reference(x):
            return {"y": np.logaddexp.reduce(x, 1)}
        def check(got, expected):
            return None if abs(got["y"] - expected["y"]).max() < 2e-5 else "too far"
    """
    variant = """
        import numpy as np
        def run(x, HOW):
            top = x.max(1) * (HOW == "safe")
            return top + np.log(np.exp(x - top[:, None]).sum(1))
    """
    softmax(project, {"safe": "safe", "naive": "naive"}).write({"problem.py": problem, "v.py": variant})
    assert [each.status for each in project.judge().variants.values()] == ["ok", "fragile"]


def test_a_watch_says_once_that_no_size_is_awkward(project):
    softmax(project, {"v": "safe"})
    with watching(project, "s") as save:
        verdicts = [save({}), save({"v.py": VARIANT.replace("HOW != ", "HOW == ")})]
    assert [each["variants"]["v"]["status"] for each in verdicts] == ["ok", "fragile"]
    assert ["No size is awkward" in json.dumps(each["warnings"]) for each in verdicts] == [True, False]


@pytest.mark.parametrize(("dtype", "length"), [("float32", 131), ("bfloat16", 136), ("float8_e4m3fn", 144)])
def test_the_awkward_size_is_one_that_the_dtype_can_run(project, dtype, length):
    problem = f"import ml_dtypes\ndef inputs(rng, n): return {{'x': rng.random(n).astype('{dtype}')}}\n"
    project.write({"problem.py": problem + "def reference(x): return -x", "v.py": "def run(x): return -x"})
    variants = {"v": {"source": "v.py", "arrays": "numpy"}}
    project.configure(
        s={"problem": "problem.py", "sizes": {"a": {"n": 128}}, "time_budget": 0.001, "variants": variants}
    )
    assert any(f"`check_sizes: [{{n: {length}}}]`" in text for text in project.judge().warnings)


def test_bench_has_the_harder_inputs_and_names_its_own_remedy():
    functions = {"whole": lambda x, gain, alpha: alpha * x * gain, "part": lambda x, gain, alpha: x * gain}
    arguments = np.random.default_rng(0).standard_normal(99), np.ones(99), 1.0
    frame = api.bench(functions, *arguments)
    assert list(frame["status"]) == ["ok", "fragile"] and "`fixed=['alpha']` to bench()" in frame["message"][1]
    assert set(api.bench(functions, *arguments, fixed=["alpha"])["status"]) == {"ok"}


@pytest.mark.parametrize("where", ["problem.py", "v.py"])
def test_a_harder_case_that_does_not_fit_costs_neither_the_size_nor_the_status(project, where):
    softmax(project, {"v": "safe"})
    hungry = "np.empty(2**50 * int(x.max() > 100), 'u1'); e = "
    found = project.write({where: project.read(where).replace("e = ", hungry)}).judge().variants["v"]
    assert found.status == "ok" and any("did not fit in memory" in text for text in found.warnings)


@pytest.mark.parametrize("ending", ["os.abort()", "raise ValueError", "exit()"])
def test_a_reference_that_refuses_a_harder_case_only_loses_that_case(project, ending):
    softmax(project, {"v": "safe"})
    refusing = f"if x.max() > 100: import os; {ending}\n    e = "
    found = project.write({"problem.py": project.read("problem.py").replace("e = ", refusing)}).judge().variants["v"]
    assert found.status == "ok" and 0 < found.harder_cases < 7


ODD_ARRAYS = {
    "one number": np.array(0.3),
    "a neutral number": np.array(1.0, np.float32),
    "one truth": np.array(True),
    "empty": np.zeros((0, 3)),
    "a column": np.linspace(-1, 2, 33)[::-1, None] ** 3,
    "complex": np.exp(1j * np.arange(33)),
    "long": np.sin(np.arange(33, dtype=np.longdouble)),
    "a broadcast": np.broadcast_to(np.sin(np.arange(33.0)), (5, 33)),
    "with infinities": np.where(np.arange(33) % 5, np.sin(np.arange(33.0)), -np.inf),
    "near the limit": (6e4 * np.sin(np.arange(33)) + 0.5).astype(np.float16),
    "huge": 1e200 * np.sin(np.arange(33)),
    "tiny": 1e-200 * np.sin(np.arange(33)),
    "fp8": np.sin(np.arange(33)).astype(ml_dtypes.float8_e4m3fn),
    "powers of two": np.exp2(-(np.arange(33.0) % 7)).astype(ml_dtypes.float8_e8m0fnu),
}


@pytest.mark.parametrize("array", ODD_ARRAYS.values(), ids=ODD_ARRAYS)
def test_any_array_can_be_made_harder_or_is_left_alone(array):
    frame = api.bench({"copy": lambda x: np.array(x, order="C")}, array)
    assert list(frame["status"]) == ["ok"], repr(frame)
