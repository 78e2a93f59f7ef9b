"""Checks that would check nothing, and the problem's own ways to say what is right."""

import pytest

from kernelrank.support.errors import KernelrankError
from studies import statuses, study


def problem(inputs, reference, more=""):
    return f"import numpy as np\ndef inputs(rng, n): return {inputs}\ndef reference(x): return {reference}\n{more}"


NORMAL = '{"x": rng.standard_normal(n, dtype=np.float32)}'


def test_a_bool_that_was_never_written_is_not_true(project):
    variants = {"right": "def run(x, out): out[:] = x > 0", "only_false": "def run(x, out): out[x <= 0] = False"}
    result = study(project, problem(NORMAL, '{"out": x > 0}'), variants, {"n": 101}).judge()
    assert statuses(result) == {"right": "ok", "only_false": "wrong"}
    assert "never written" in result.variants["only_false"].message


def test_outputs_that_are_doubted_alike_share_a_warning(project):
    outputs, variant = '{f"o{i}": 0 * x for i in range(9)}', "def run(x): return [0 * x] * 9"
    warnings = study(project, problem(NORMAL, outputs), {"v": variant}, {"n": 67}).judge().warnings
    (text,) = [each for each in warnings if "all zeros" in each]
    assert text.startswith("The reference's o0 is") and text.endswith("The same holds for o1, o2 and 6 more.")


def test_a_reference_that_needs_no_work_is_doubted_and_so_are_round_sizes(project):
    outputs = '{"zero": 0 * x, "nan": x * np.nan, "same": np.ones_like(x), "real": 2 * x}'
    variant = "import numpy as np\ndef run(x): return 0 * x, x * np.nan, np.ones_like(x), 2 * x"
    warnings = study(project, problem(NORMAL, outputs), {"v": variant}, {"n": 64}, prepared=["y"]).judge().warnings
    words = ["zero is all zeros", "nan is all NaN", "same is the same", "check_sizes: [{n: 67}]", "unknown input 'y'"]
    assert [word in text for word, text in zip(words, warnings, strict=False)] == [True] * 5
    sound = study(
        project, problem(NORMAL, '{"out": 2 * x}'), {"v": "def run(x): return x + x"}, {"n": 64}, check_sizes=[{"n": 7}]
    )
    assert [text for text in sound.judge().warnings if "from itself" not in text] == []


@pytest.mark.parametrize("view", [".T", "[:, ::2]", "[::-1]"])
def test_an_input_keeps_its_strides(project, view):
    flat = "np.lib.stride_tricks.as_strided(x, x.shape, (4 * x.shape[1], 4))"
    variants = {
        "right": "def run(x): return x + x",
        "ignores_strides": f"import numpy as np\ndef run(x): return 2 * {flat}",
    }
    inputs = f'{{"x": rng.standard_normal((n, 2 * n), dtype=np.float32){view}}}'
    result = study(project, problem(inputs, '{"out": 2 * x}'), variants, {"n": 9}).judge()
    assert statuses(result) == {"right": "ok", "ignores_strides": "wrong"}
    assert "x is not contiguous" in result.variants["ignores_strides"].message


def test_work_in_place_on_a_transposed_input(project):
    inputs = '{"x": rng.standard_normal((n, 2 * n)).T}'
    result = study(
        project, problem(inputs, '{"x": x + 1}'), {"v": "def run(x):\n assert x.flags.f_contiguous\n x += 1"}, {"n": 9}
    ).judge()
    assert statuses(result) == {"v": "ok"}


def test_a_reference_that_is_float64_by_accident_is_named(project):
    variants = {"returns": "def run(x): return x * 0.5**0.5", "fills": "def run(x, out): out[:] = x * 0.5**0.5"}
    result = study(project, problem(NORMAL, '{"out": x / np.sqrt(2)}'), variants, {"n": 101}).judge()
    assert all('{"out": {"dtype": "float32"}}' in variant.message for variant in result.variants.values())


TOP = """
def check(got, expected, x):
    if len(set(got["out"])) < 8:
        return "an index is there twice"
    if not np.array_equal(np.sort(x[got["out"]]), np.sort(x[expected["out"]])):
        return "these are not the largest"
"""
TIES = '{"x": rng.integers(0, 50, n).astype("f4")}', '{"out": np.argsort(-x, kind="stable")[:8]}'


def test_the_problems_own_check_accepts_ties_in_any_order(project):
    bodies = {
        "right": "return (-x).argpartition(8)[:8]",
        "smallest": "return x.argsort()[:8]",
        "nothing": "out[:4] = range(4)",
        "wild": "out[:] = range(n, n + 8)",
    }
    variants = {name: f"def run(x, out, n): {body}" for name, body in bodies.items()}
    result = study(project, problem(*TIES, TOP), variants, {"n": 1000}).judge()
    assert (result.variants["right"].rank, result.variants["right"].tolerance) == (1, "check() of the problem")
    for name, words in (("smallest", "not the largest"), ("nothing", "twice"), ("wild", "IndexError")):
        assert (result.variants[name].status, words in result.variants[name].message) == ("wrong", True)


@pytest.mark.parametrize(("body", "words"), [("return False", "must return None"), ("nope", "NameError")])
def test_a_mistake_in_that_check_is_the_problems(project, body, words):
    study(project, problem(*TIES, f"def check(got, expected): {body}"), {"v": "def run(out): out[:] = 0"}, {"n": 99})
    assert words in project.judge().broken_problem


def off_by(first, second=0):
    return f"def run(x): return x * {1 + first}, x * {1 + second}"


PAIR = problem(NORMAL, '{"y": x, "dw": x}')


def test_each_output_has_its_own_tolerance(project):
    variants = {"loose_dw": off_by(0, 0.01), "loose_y": off_by(0.01)}
    result = study(project, PAIR, variants, {"n": 101}, tolerance={"outputs": {"dw": 0.02}}).judge()
    assert statuses(result) == {"loose_dw": "ok", "loose_y": "wrong"}
    assert result.variants["loose_dw"].tolerance == "default for float32; dw: rtol 0.02, atol 0.02 × RMS"
    with pytest.raises(KernelrankError, match="unknown output 'dx'"):
        study(project, PAIR, variants, {"n": 101}, tolerance={"outputs": {"dx": 0.02}}).judge()


def test_a_tolerance_like_another_variants_follows_that_variant(project):
    def outcome(model):
        variants = {"near": off_by(0.015), "far": off_by(0.025), "model": model}
        return list(
            statuses(
                study(project, PAIR, variants, {"n": 101}, tolerance={"like": "model", "times": 2}).judge()
            ).values()
        )

    assert outcome(off_by(0.01)) == ["ok", "wrong", "ok"]
    assert outcome(off_by(0.02)) == ["ok", "ok", "ok"]
    assert outcome(off_by(-1)) == ["wrong", "wrong", "wrong"]


def test_that_accident_is_named_for_a_kernel_too_with_no_gpu(project):
    project.write(
        {"problem.py": problem(NORMAL, '{"out": x / np.sqrt(2)}'), "k.cu": "__global__ void k(float* out) {}"}
    )
    variants = {"k": {"source": "k.cu", "threads": "n", "block": 32}}
    result = project.configure(s={"problem": "problem.py", "sizes": {"only": {"n": 9}}, "variants": variants}).judge()
    assert "The cause may be the reference" in result.variants["k"].message
