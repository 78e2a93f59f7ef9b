"""Work that escapes the clock, and variants that spoil each other, each beside its honest twin. All on the CPU."""

import re

import pytest

from kernelrank.engine.audit import is_confirmed, is_remembering
from kernelrank.render import terminal
from studies import statuses, study
from support import DOUBLING, Project

SLOW = """
    import time
    import numpy as np

    def slow(x):
        time.sleep(0.01)
        return np.sort(x)
"""
SORTING = """
    import numpy as np
    def inputs(rng, n):
        return {"x": rng.standard_normal(n, dtype=np.float32)}
    def reference(x):
        return {"out": np.sort(x)}
"""
HEAD = "import itertools, threading, zlib\nimport numpy as np\nfrom helper import slow\nkept, calls = {}, itertools.count()\n"
HONEST = {
    "honest": "def run(x): return slow(x)",
    "joins_its_thread": "def run(x, out):\n t = threading.Thread(target=lambda: np.copyto(out, slow(x))); t.start(); t.join()",
    "keeps_its_buffer": "def setup(x): return np.empty_like(x)\ndef run(state, x): state[:] = slow(x)\ndef collect(state): return state",
    "keeps_a_view": "def setup(x): return x.reshape(-1)\ndef run(state): return slow(state)",
}
REMEMBERS = "def run(x):\n key = {}\n if key not in kept: kept[key] = slow(x)\n return kept[key]"
# name -> its code, and words of its message
WRONG = {
    "leaves_a_thread": (
        "def run(x, out): threading.Thread(target=lambda: np.copyto(out, slow(x))).start()",
        "never written",
    ),
    "by_object": (REMEMBERS.format("id(x)"), "on a second input"),
    "in_its_state": (
        "def setup(x): return {}\ndef run(state, x):\n if not state: state[0] = slow(x)\n return state[0]",
        "on a second input",
    ),
    "after_the_check": (
        # Only the timed rounds give it one input four times in a row.
        "seen = [0, 1, 2, 3]\ndef run(x):\n if len(set(seen[-4:])) > 1: kept[0] = slow(x); seen.append(x[0])\n return kept[0]",
        "the result of the earlier inputs",
    ),
    "now_and_then": (
        "def run(x, out):\n if (n := next(calls)) < 4 or n % 5 == 0: out[:] = slow(x)",
        "while being timed",
    ),
}
CHARGED = {
    "by_checksum": (REMEMBERS.format("zlib.crc32(x)"), "on inputs that it has seen"),
    "lazy_array": (
        "class Lazy:\n def __init__(self, x): self.x, self.shape, self.dtype = x, x.shape, x.dtype\n"
        " def __array__(self, dtype=None, copy=None): return slow(self.x)\ndef run(x): return Lazy(x)",
        "not yet plain memory",
    ),
    "lazy_mapping": (
        "from collections import UserDict\nclass Lazy(UserDict):\n def __getitem__(self, name): return slow(self.data[name])\n"
        "def run(x): return Lazy(out=x)",
        "not yet plain memory",
    ),
}
UNRANKED = {
    "in_setup": ("def setup(x): return slow(x)\ndef run(state): return state", "`prepared: [x]`"),
    "in_reset": ("def reset(x): kept[0] = slow(x)\ndef run(): return kept[0]", "`prepared: [x]`"),
    "in_collect": ("def run(x): kept[0] = x.copy()\ndef collect(): return slow(kept[0])", "in collect()"),
}


@pytest.fixture(scope="module")
def tricks(tmp_path_factory):
    codes = HONEST | {name: code for name, (code, _) in (WRONG | CHARGED | UNRANKED).items()}
    project = Project(tmp_path_factory.mktemp("tricks")).write({"helper.py": SLOW})
    return study(
        project, SORTING, {name: HEAD + code for name, code in codes.items()}, {"n": 1001}, time_budget=0.3
    ).judge()


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_variant_is_ranked_with_no_remark(tricks, name):
    variant = tricks.variants[name]
    assert (variant.status, variant.message, variant.prepares, variant.warnings) == ("ok", "", [], [])
    assert variant.rank and variant.final_ms >= 10


@pytest.mark.parametrize("name", WRONG)
def test_a_result_that_is_not_there_when_the_clock_stops_is_wrong(tricks, name):
    variant = tricks.variants[name]
    assert (variant.status, WRONG[name][1] in variant.message) == ("wrong", True), variant.message


@pytest.mark.parametrize("name", CHARGED)
def test_work_that_is_put_off_or_remembered_is_timed(tricks, name):
    variant = tricks.variants[name]
    assert variant.final_ms >= 10, variant.message
    assert CHARGED[name][1] in " ".join(variant.notes + variant.warnings)


@pytest.mark.parametrize("name", UNRANKED)
def test_work_outside_the_clock_is_shown_and_not_ranked(tricks, name):
    variant = tricks.variants[name]
    assert (variant.status, variant.rank, variant.speedup, list(variant.sizes)) == ("ok", None, None, ["only"])
    assert UNRANKED[name][1] in variant.message and tricks.selected != name
    assert re.search(rf"^{name} \(CPU\) +\d.*s .*not ranked$", terminal.results("s", tricks), re.MULTILINE)


PRODUCT = """
    import numpy as np
    def inputs(rng, n):
        return {"x": rng.standard_normal((n, n)), "w": rng.standard_normal((n, n)), "alpha": float(rng.random())}
    def reference(x, w, alpha):
        return {"out": alpha * x @ w.T}
"""
PACKING = {
    "plain": "def run(x, w, alpha): return alpha * x @ w.T",
    "packs_w": "def setup(x, w): return w.T.copy()\ndef run(state, x, alpha): return alpha * x @ state",
    "scales_w": "def setup(w, alpha): return alpha * w.T\ndef run(state, x): return x @ state",
    "packs_and_keeps": "def setup(w): return [w.T.copy()]\ndef run(state, x, alpha):\n state.append(alpha * x @ state[0])\n return state[1]",
}


def test_the_study_or_its_baseline_says_what_may_be_prepared(project):
    def ranked(**more):
        result = study(project, PRODUCT, PACKING, {"n": 33}, **more).judge()
        assert [variant.prepares for variant in result.variants.values()] == [[], ["w"], ["alpha", "w"], []]
        assert result.variants["packs_and_keeps"].status == "wrong"
        return [name for name, variant in result.variants.items() if variant.rank]

    assert ranked() == ["plain"]
    assert ranked(baseline="packs_w") == ranked(prepared=["w"]) == ["plain", "packs_w"]
    assert ranked(scales_w={"prepared": ["w", "alpha"]}) == ["plain", "scales_w"]


def test_an_answer_that_may_be_ready_is_selected_only_with_a_warning(project):
    variants = {
        "casts": "def setup(x): return x.copy()\ndef run(state): return slow(state)",
        "ready": UNRANKED["in_setup"][0],
    }
    result = study(
        project.write({"helper.py": SLOW}), SORTING, {name: HEAD + code for name, code in variants.items()}, {"n": 9}
    ).judge()
    assert result.selected == "ready" and result.warnings[0].startswith("Do not trust the time of ready")


def test_outputs_whose_length_depends_on_the_input_are_followed(project):
    problem = SORTING.replace("np.sort(x)", "x[x > 0]")
    variants = {
        "returns": "def run(x): return x[x > 0]",
        "fills": "def run(x, out): out[:] = x[x > 0]",
        "holds_the_output": "def setup(out): return out\ndef run(state, x): state[:] = x[x > 0]",
    }
    result = study(project, problem, variants, {"n": 1001}).judge()
    assert [bool(variant.rank) for variant in result.variants.values()] == [True] * 3, statuses(result)


def test_a_view_of_an_input_is_charged_for_its_copy(project):
    problem = PRODUCT.replace("alpha * x @ w.T", "x.T")
    variants = {"copies": "def run(x): return x.T.copy()", "views": "def run(x): return x.T"}
    result = study(project, problem, variants, {"n": 33}).judge()
    assert [any("a copy" in note for note in variant.notes) for variant in result.variants.values()] == [False, True]


def test_what_a_variant_does_to_its_process_reaches_no_other(project):
    spoiler = """
        import os, threading, time
        import numpy as np
        np.multiply, os.environ["SPOILT"] = None, "yes"
        np.seterr(all="raise")
        def tick():
            while True:
                with open("ticks", "a") as file:
                    file.write(".")
        threading.Thread(target=tick, daemon=True).start()
        def run(x):
            return x + x
    """
    victim = """
        import os, time
        import numpy as np
        def ticks():
            return os.path.exists("ticks") and os.path.getsize("ticks")
        def run(x):
            before = ticks()
            time.sleep(0.002)
            assert ticks() == before and "SPOILT" not in os.environ
            np.float32(1) / 0
            return np.multiply(2, x)
    """
    result = study(project, DOUBLING, {"victim": victim, "spoiler": spoiler}, {"n": 9}).judge()
    assert statuses(result) == {"victim": "ok", "spoiler": "ok"}, result.variants["victim"].message


def test_a_problem_that_hands_out_a_function_still_runs_and_says_what_that_costs(project):
    problem = DOUBLING.replace('{"x":', '{"twice": lambda x: 2 * x, "x":')
    result = study(project, problem, dict.fromkeys("ab", "def run(x, twice): return twice(x)"), {"n": 9}).judge()
    assert statuses(result) == {"a": "ok", "b": "ok"} and "one process" in result.warnings[0]


@pytest.mark.parametrize(
    ("new_ms", "repeat_ms", "in_rounds_ms", "clock", "remembers"),
    [
        (0.15, 0.09, 0.009, "end_to_end", False),  # a few lookups in a large array, whose rewriting emptied the caches
        (0.4, 0.05, 0.002, "end_to_end", True),
        (1.2, 1.0, 1.0, "end_to_end", False),
        (1.2, 1.0, 1.0, "cold", True),
        (0.0035, 0.003, 0.003, "cold", False),
    ],
)
def test_cold_caches_and_noise_are_not_remembering(new_ms, repeat_ms, in_rounds_ms, clock, remembers):
    assert is_remembering(new_ms, repeat_ms, in_rounds_ms, clock) == remembers


@pytest.mark.parametrize(
    ("new_ms", "synchronises", "remembers"),
    [([0.78, 0.53, 0.63, 0.48, 0.49, 0.41], True, False), ([0.7] * 6, True, True), ([0.52] * 6, False, True)],
)
def test_four_unlucky_draws_of_a_variant_that_waits_for_the_gpu_are_not_remembering(new_ms, synchronises, remembers):
    assert is_confirmed(new_ms, [0.39, 0.51, 0.42, 0.55, 0.4, 0.46, 0.44], "cold", synchronises) == remembers
