"""Wrong, broken and honest variants that run on the CPU."""

import json
import shutil

import pytest

from studies import statuses, study
from support import DOUBLING, NO_GPU, Project, kernelrank

RIGHT = "out[:] = 2 * x + y"
# name -> the body of run(x, y, out, n), its status, and words of its message
BAD = {
    "writes_nothing": ("pass", "wrong", "never written"),
    "skips_the_last": ("out[:-1] = (2 * x + y)[:-1]", "wrong", "The first is at [1008]"),
    "only_round_sizes": ("m = n // 256 * 256; out[:m] = (2 * x + y)[:m]", "wrong", "at size n=1009"),
    "one_bad_in_a_million": (f"{RIGHT}; out[777777:777778] *= 1.01", "wrong", "1 of 1,048,576 elements are wrong"),
    "half_precision": ("out[:] = 2 * x.astype('f2') + y.astype('f2')", "wrong", "default for float32"),
    "a_nan": (f"{RIGHT}; out[5] = np.nan", "wrong", "got nan"),
    "adds_to_the_output": ("out += 2 * x + y", "wrong", "elements are wrong"),
    "changes_its_input": ("x *= 2; out[:] = x + y", "wrong", "changed its input x"),
    "overruns": (f"{RIGHT}; np.lib.stride_tricks.as_strided(out, (n + 1,))[n] = 0", "wrong", "past its end"),
    "keeps_its_first_result": ("out[:] = kept.setdefault(n, 2 * x + y)", "wrong", "on a second input"),
    "tires_while_timed": (f"kept[len(kept)] = 1\n    if len(kept) < 21: {RIGHT}", "wrong", "while being timed"),
    "dies_while_timed": (
        f"kept[len(kept)] = 1; {RIGHT}\n    if len(kept) > 21: os.abort()",
        "crashed",
        "while being timed",
    ),
    "wrong_dtype": ("return (2 * x + y).astype('f8')", "wrong", "returned float64"),
    "wrong_shape": ("return (2 * x + y)[:, None]", "wrong", "expected float32[1009]"),
    "raises": ("1 / 0", "crashed", "raises.py:4: ZeroDivisionError"),
    "exits": ("raise SystemExit(0)", "crashed", "SystemExit"),
    "exits_quietly": ("os._exit(0)", "crashed", "exited with status 0"),
    "segfaults": ("import ctypes; ctypes.string_at(0)", "crashed", "signal 11"),
    "out_of_memory": ("np.empty(2**50)", "crashed", "out of memory"),
    "hangs": ("while True: pass", "timed_out", "did not finish in 1 s"),
    "syntax_error": ("out[:] = (", "build_failed", "syntax_error.py:4: SyntaxError"),
    "needs_a_library": ("import no_such_library", "unavailable", "'no_such_library'"),
}
HONEST = {"fills": RIGHT, "returns": "return x + y + x", "returns_a_dict": "return {'out': 2 * x + y}"}


@pytest.fixture(scope="module")
def zoo_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("zoo")).copy("tests/zoo")
    bodies = {name: body for name, (body, _, _) in BAD.items()} | HONEST
    scripts = {
        name: f"import os, numpy as np\nkept = {{}}\ndef run(x, y, out, n):\n    {body}\n"
        for name, body in bodies.items()
    }
    problem = project.read("tests/zoo/problem.py")
    return study(project, problem, scripts, {"n": 2**20}, check_sizes=[{"n": 1009}], hangs={"timeout": 1})


@pytest.fixture(scope="module")
def zoo(zoo_project):
    return zoo_project.judge()


@pytest.mark.parametrize("name", BAD)
def test_a_bad_variant_is_a_row_that_says_why(zoo, name):
    variant = zoo.variants[name]
    assert (variant.status, variant.rank, variant.final_ms, variant.sizes) == (BAD[name][1], None, None, {})
    assert BAD[name][2] in variant.message


def test_try_gives_every_variant_the_same_status(zoo_project, zoo):
    shutil.rmtree(zoo_project.folder / "results")
    variants = json.loads(kernelrank("try", "s", "--json", cwd=zoo_project.folder, env=NO_GPU).stdout)["variants"]
    assert {name: variant["status"] for name, variant in variants.items()} == statuses(zoo)


def test_the_others_are_ranked_although_the_baseline_is_wrong(zoo):
    assert {name for name, variant in zoo.variants.items() if variant.rank} == set(HONEST)
    assert zoo.selected in HONEST
    assert (zoo.baseline, zoo.variants[zoo.selected].speedup, zoo.verdict) == ("writes_nothing", None, "inconclusive")


def test_zeros_fail_where_the_right_values_are_tiny(project):
    problem = """
        import numpy as np
        def inputs(rng, n):
            x = np.full(n, 5e-7, np.float32) * rng.uniform(1, 2, n).astype(np.float32)
            x[::2] = rng.standard_normal(n // 2)
            return {"x": x}
        def reference(x):
            return {"out": 2 * x}
    """
    variants = {"right": "def run(x): return x + x", "flushes": "def run(x): return 2 * x * (abs(x) > 2e-6)"}
    assert statuses(study(project, problem, variants, {"n": 1000}).judge()) == {"right": "ok", "flushes": "wrong"}


def test_any_order_of_summation_passes_and_float16_does_not(project):
    problem = """
        import numpy as np
        def inputs(rng, n):
            return {"a": rng.standard_normal((64, n), np.float32), "b": rng.standard_normal((n, 64), np.float32)}
        def reference(a, b):
            return {"c": a.astype("f8") @ b.astype("f8")}
        def outputs():
            return {"c": {"dtype": "float32"}}
    """
    rounded = "def run(a, b): return a.astype('f2').astype('f4') @ b.astype('f2').astype('f4')"
    variants = {
        "blas": "def run(a, b): return a @ b",
        "backwards": "def run(a, b, n): return sum(a[:, k, None] * b[k] for k in reversed(range(n)))",
        "drops_a_term": "def run(a, b): return a[:, 1:] @ b[1:]",
        "half": rounded,
        "half_and_says_so": rounded,
    }
    result = study(project, problem, variants, {"n": 2048}, half_and_says_so={"tolerance": 0.005}).judge()
    assert statuses(result) == {
        "blas": "ok",
        "backwards": "ok",
        "drops_a_term": "wrong",
        "half": "wrong",
        "half_and_says_so": "ok",
    }
    assert result.variants["half_and_says_so"].tolerance.startswith("rtol 0.005")
    assert 1e-5 < result.variants["half_and_says_so"].error < 0.005


def test_integers_are_exact_and_nan_passes_only_where_the_reference_has_it(project):
    problem = """
        import numpy as np
        def inputs(rng, n):
            return {"k": rng.integers(2**60, 2**61, n), "x": rng.standard_normal(n)}
        def reference(k, x):
            return {"next": k + 1, "root": np.where(x < 0, np.nan, abs(x) ** 0.5)}
    """
    variants = {
        "right": "def run(k, x): return k + 1, x ** 0.5",
        "off_by_one": "def run(k, x): return k, x ** 0.5",
        "hides_nan": "def run(k, x): return k + 1, abs(x) ** 0.5",
        "leaves_poison_for_nan": "def run(k, x, next, root):\n    next[:] = k + 1\n    root[x >= 0] = x[x >= 0] ** 0.5",
    }
    assert statuses(study(project, problem, variants, {"n": 100}).judge()) == dict.fromkeys(variants, "wrong") | {
        "right": "ok"
    }


def test_work_in_place_and_state_are_restored_before_every_run(project):
    problem = """
        def inputs(rng, n):
            return {"w": rng.standard_normal(n)}
        def reference(w):
            return {"w": w + 1}
    """
    stateful = """
        def setup(w): return {"start": w.copy()}
        def reset(state): state["now"] = state["start"].copy()
        def run(state): state["now"] += 1
        def collect(state): return {"w": state["now"]}
    """
    result = study(project, problem, {"in_place": "def run(w): w += 1", "stateful": stateful}, {"n": 100}).judge()
    assert statuses(result) == {"in_place": "ok", "stateful": "ok"}


def test_a_sweep_chooses_its_best_point_for_each_size_and_survives_bad_points(project):
    swept = """
        import os, time
        def run(x, n, P):
            if P == 4: os.abort()
            time.sleep(0.001 if (n, P) in ((10, 1), (20, 2)) else 0.03)
            return 2 * x + (P == 3)
    """
    sizes = {"small": {"n": 10}, "large": {"n": 20}}
    result = study(project, DOUBLING, {"swept": swept}, {}, sizes=sizes, swept={"params": {"P": [1, 2, 3, 4]}}).judge()
    variant = result.variants["swept"]
    assert {size: at.params for size, at in variant.sizes.items()} == {"small": {"P": 1}, "large": {"P": 2}}
    assert [point.status for point in variant.points] == ["ok", "ok", "wrong", "crashed"]
    assert variant.points[1].sizes["small"].dropped


def test_a_baseline_that_stands_in_for_wrong_variants_is_no_success(project):
    result = study(
        project, DOUBLING, {"base": "def run(x): return 2 * x", "mine": "def run(x): return x"}, {"n": 9}
    ).judge()
    assert (result.selected, result.verdict) == ("base", "inconclusive")


def test_a_mistake_in_the_only_problem_fails_the_run_and_names_its_line(project):
    study(project, DOUBLING.replace("2 * x", "2 * z"), {"v": "def run(x): return 2 * x"}, {"n": 9})
    assert "problem.py:7: NameError" in project.run(status=1)
