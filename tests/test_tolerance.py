"""What the default tolerance lets pass, what it catches, and what a failure says."""

import ml_dtypes
import numpy as np
import pytest

from kernelrank.checking.diagnosis import require
from kernelrank.checking.tensors import adopt
from kernelrank.checking.tolerance import Comparison
from kernelrank.config.variant import Tolerance
from kernelrank.kinds import problems
from kernelrank.support.errors import VariantError

# Each problem's `compute` is the reference where `rounded` does nothing, and 16-bit code where it rounds.
FRAME = """
import ml_dtypes, numpy as np
def inputs(rng):
    return {{name: rng.{draw}(shape).astype("{dtype}") for name, shape in {shapes}.items()}}
def reference(**arrays):
    return {{"out": compute(lambda x: x, **{{name: arrays[name].astype("f8") for name in {shapes}}})}}
def outputs():
    return {{"out": {{"dtype": "{dtype}"}}}}
{compute}
"""
ATTENTION = """
def compute(rounded, q, k, v, ahead=0):
    scores = rounded(rounded(q @ k.T) * 128**-0.5)
    scores = np.exp(np.where(np.tri(len(q), k=ahead), scores, -np.inf) - scores.max(1, keepdims=True))
    return rounded(scores / scores.sum(1, keepdims=True)) @ v
"""
WEIGHT_GRADIENT = """
def compute(rounded, x, dy, groups=64):
    terms = rounded(dy * (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True))
    partial = 0
    for rows in terms.reshape(-1, groups, x.shape[1]):
        partial = rounded(partial + rows)
    return partial.sum(0)
"""
GELU = """
def compute(rounded, x, spoilt=0):
    inner = rounded(0.79788456 * rounded(x + rounded(0.044715 * rounded(x**3))))
    out = rounded(0.5 * x) * rounded(1 + rounded(np.tanh(inner)))
    out[:spoilt] *= 1.1
    return out
"""
PRODUCT = """
def compute(rounded, a, b, short=0, through=None):
    a, b = (x.astype(through or x.dtype).astype(x.dtype) for x in (a, b))
    return a[:, short:] @ b[short:]
"""
# A few channels on each side are far larger than the others, as in a trained model.
OUTLIERS = """
def compute(rounded, x, dy, short=0, corner=1):
    x, dy = (rounded(np.where(np.arange(each.shape[1]) < 6, 150.3, 1.1) * each) for each in (x, dy))
    out = dy[short:].T @ x[short:]
    out[:2, :6] *= corner
    return out
"""
PEAKS = """
def compute(rounded, x, peak=1):
    out = np.exp(8 * (x - x.max(1, keepdims=True)))
    return out * np.where(out == 1, peak, 1) / out.sum(1, keepdims=True)
"""
HEADS = dict.fromkeys("qkv", (2048, 128))
MATRICES = {"a": (64, 4096), "b": (4096, 64)}
# name -> compute, shapes, dtype, draw
PROBLEMS = {
    "attention": (ATTENTION, HEADS, "bfloat16", "standard_normal"),
    "attention in float16": (ATTENTION, dict.fromkeys("qkv", (512, 128)), "float16", "standard_normal"),
    "layer norm": (WEIGHT_GRADIENT, dict.fromkeys(("x", "dy"), (2048, 1024)), "bfloat16", "standard_normal"),
    "gelu": (GELU, {"x": 100_000}, "bfloat16", "standard_normal"),
    "outliers": (OUTLIERS, dict.fromkeys(("x", "dy"), (32, 2048)), "bfloat16", "standard_normal"),
    "peaks": (PEAKS, {"x": (64, 4096)}, "bfloat16", "standard_normal"),
    "product": (PRODUCT, MATRICES, "bfloat16", "standard_normal"),
    "positive product": (PRODUCT, MATRICES, "bfloat16", "random"),
    "product in float32": (PRODUCT, MATRICES, "float32", "standard_normal"),
    "positive product in float32": (PRODUCT, MATRICES, "float32", "random"),
}


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("problems"), {}

    def judge(name, stated=None, **options):
        compute, shapes, dtype, draw = PROBLEMS[name]
        if name not in cases:
            (folder / f"{name}.py").write_text(FRAME.format(compute=compute, shapes=shapes, dtype=dtype, draw=draw))
            cases[name] = problems.draw(str(folder / f"{name}.py"), {}, 0)
        case, names, narrow = cases[name], {"np": np}, getattr(ml_dtypes, dtype, dtype)
        exec(compute, names)
        arrays = {key: tensor.typed().astype("f4") for key, tensor in case.inputs.items()}
        got = names["compute"](lambda x: x.astype(narrow).astype("f4"), **arrays, **options).astype(narrow)
        return require(Comparison(adopt(got), case, case.expected["out"], stated), "this")

    return judge


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in PROBLEMS), ("layer norm", {"groups": 8})],
)
def test_ordinary_code_passes_with_its_error_in_sight(judge, name, options):
    assert 0 < judge(name, **options) < 0.3


@pytest.mark.parametrize(
    ("name", "options", "looks_like"),
    [
        ("attention", {"ahead": 1}, "a bug"),
        ("attention in float16", {"ahead": 1}, "a bug"),
        ("gelu", {"spoilt": 500}, "a bug"),
        ("outliers", {"short": 1}, "a bug"),
        ("outliers", {"corner": 0.9}, "a bug"),
        ("peaks", {"peak": 1.1}, "No tolerance tells"),
        ("product", {"short": 32}, "a bug"),
        ("product", {"short": 16}, "a dropped term"),
        ("positive product", {"short": 32}, "a bug"),
        ("product in float32", {"short": 1}, "a bug"),
        ("positive product in float32", {"short": 1}, "a bug"),
        ("layer norm", {"groups": 2}, "No tolerance tells"),
        ("product in float32", {"through": "f2"}, None),
        ("product in float32", {"through": ml_dtypes.bfloat16}, None),
    ],
)
def test_only_what_looks_like_rounding_has_a_tolerance_to_try(judge, name, options, looks_like):
    with pytest.raises(VariantError, match=looks_like) as failure:
        judge(name, **options)
    allowance = getattr(failure.value, "allowance", None)
    assert bool(allowance) == (looks_like is None)
    assert not allowance or 0 < judge(name, Tolerance(allowance.rtol), **options) < allowance.rtol


@pytest.mark.parametrize(("largest", "lost", "passes"), [(9.0, 3e-7, True), (9.0, 1e-6, False), (1.0, 3e-7, False)])
def test_one_rounding_at_1_is_allowed_in_a_sparse_activation_and_not_in_a_probability(tmp_path, largest, lost, passes):
    (tmp_path / "problem.py").write_text(
        "import numpy as np\n"
        f"def inputs(): return {{'x': np.float32([{largest}, {lost}, *[0.01] * 5000])}}\n"
        "def reference(x): return {'out': x}\n"
    )
    case = problems.draw(str(tmp_path / "problem.py"), {}, 0)
    got = case.inputs["x"].typed().copy()
    got[1] = 0

    assert Comparison(adopt(got), case, case.expected["out"], None).scan().bad == (0 if passes else 1)


@pytest.mark.parametrize(("places", "off", "passes"), [(3, 16, True), (3, 400, False), (30, 16, False)])
def test_a_rare_element_whose_large_terms_cancel_may_be_off_by_their_rounding(tmp_path, places, off, passes):
    (tmp_path / "problem.py").write_text(
        "import ml_dtypes, numpy as np\n"
        "def inputs(rng):\n"
        f"    x = np.where(np.arange(100_000) < {places}, 4096, rng.standard_normal((2, 100_000)))\n"
        "    return {'x': x.astype(ml_dtypes.bfloat16)}\n"
        "def reference(x): return {'out': x[0] - x[1]}\n"
    )
    case = problems.draw(str(tmp_path / "problem.py"), {}, 0)
    got = case.expected["out"].values.typed().copy()
    got[:places] = off

    assert Comparison(adopt(got), case, case.expected["out"], None).scan().bad == (0 if passes else places)


CACHE = """
import ml_dtypes, numpy as np
def inputs(rng): return {"cache": np.resize(rng.standard_normal(1009), (17, 2**20)).astype(ml_dtypes.bfloat16)}
def reference(cache):
    cache = cache.copy()
    cache[:, 5] = 1
    return {"cache": cache}
"""


def test_one_wrong_element_of_a_large_cache_is_found_at_its_place(tmp_path):
    (tmp_path / "cache.py").write_text(CACHE)
    case = problems.draw(str(tmp_path / "cache.py"), {}, 0)
    got = case.expected["cache"].values.typed().copy()
    got[:, 5] += 2**-7
    scan = Comparison(adopt(got), case, case.expected["cache"], None).scan()
    assert (scan.bad, scan.error) == (0, pytest.approx(2**-8, rel=0.1))
    got[16, 77] = np.nan
    with pytest.raises(VariantError, match=r"1 of 17,825,792 elements are wrong. The first is at \[16, 77\]"):
        require(Comparison(adopt(got), case, case.expected["cache"], None), "this")


def test_the_movement_of_a_narrow_output_takes_no_more_memory_than_the_output(tmp_path):
    compute, shapes, dtype, draw = PROBLEMS["product"]
    (tmp_path / "product.py").write_text(FRAME.format(compute=compute, shapes=shapes, dtype=dtype, draw=draw))
    case = problems.draw(str(tmp_path / "product.py"), {}, 0)
    expected = case.expected["out"]
    case.reruns.nudge(expected.step)
    assert expected.movement.data.nbytes == 2 * 64 * 64
    assert np.median(expected.moved()) == pytest.approx(expected.step * expected.scale, rel=0.3)
