"""What a wrong variant is told, and whether it is true."""

import re

import numpy as np
import pytest
from ruamel.yaml import YAML

PRODUCT = """
    import numpy as np
    def inputs(rng, k):
        return {"a": rng.standard_normal((33, k), dtype=np.float32), "b": rng.standard_normal((k, 33), dtype=np.float32)}
    def reference(a, b):
        return a @ b
"""
QUANTISER = """
    import numpy as np
    def inputs(rng, k):
        return {"x": rng.standard_normal((k, 513)).astype("f2").astype("f4")}
    def reference(x):
        scale = abs(x).max(1, keepdims=True) / 127
        return %s
"""
BY_RECIPROCAL = (
    "import numpy as np\ndef run(x):\n    top = abs(x).max(1, keepdims=True)\n    scale = top / 127\n    return %s"
)


def judged(project, problem, variant, **keys):
    study = {"problem": "problem.py", "sizes": {"a": {"k": 37}, "b": {"k": 1029}}, "time_budget": 0.001}
    project.write({"problem.py": problem, "v.py": variant})
    project.configure(s=study | {"variants": {"v": {"source": "v.py", "arrays": "numpy"} | keys}})
    return project.judge().variants["v"]


@pytest.mark.parametrize(
    ("problem", "variant", "words"),
    [
        (PRODUCT, "def run(a, b): return a.astype('f2').astype('f4') @ b", "looks like rounding"),
        (
            QUANTISER % "np.rint(x / scale).astype('i1'), scale",
            BY_RECIPROCAL % "np.rint(x * (127 / top)).astype('i1'), scale",
            "one step off",
        ),
        (QUANTISER % "np.rint(x / scale) * scale", BY_RECIPROCAL % "np.rint(x * (127 / top)) * scale", "one step off"),
    ],
    ids=["half", "integers", "floats"],
)
def test_the_advised_line_passes(project, problem, variant, words):
    message = judged(project, problem, variant).message
    assert words in message and "bug" not in message
    line = YAML(typ="safe").load(re.search(r"`(tolerance: .*?)`", message)[1])
    assert judged(project, problem, variant, **line).status == "ok"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a.astype('f2').astype('f4')[:, :1024] @ b[:1024]", "it then fails at size b"),
        ("a.clip(-20, 20).astype('f2').astype('f4') @ b", "it then fails on a times 100"),
    ],
)
def test_no_tolerance_is_advised_where_rounding_hides_a_bug(project, body, words):
    message = judged(project, PRODUCT, f"def run(a, b): return {body}").message
    assert words in message and "`tolerance:" not in message


@pytest.mark.parametrize(("tolerance", "status"), [(0.05, "wrong"), ({"outputs": {"index": {"atol": 1}}}, "ok")])
def test_a_tolerance_for_the_floats_does_not_loosen_their_indices(project, tolerance, status):
    problem = PRODUCT.replace("a @ b", "{'value': a.max(1), 'index': a.argmax(1) + 1000}")
    found = judged(project, problem, "def run(a): return a.max(1), a.argmax(1) + 1001", tolerance=tolerance)
    assert found.status == status and (status == "ok" or "unless `outputs` gives index its own" in found.message)


@pytest.mark.parametrize(("value", "dtype"), [("np.uint32(2**32 - 1).view('f4')", "f4"), ("-91", "i1")])
def test_an_array_that_was_returned_whole_is_never_unwritten(project, value, dtype):
    variant = f"import numpy as np\ndef run(a): return np.full(a.shape, {value}, '{dtype}')"
    message = judged(project, PRODUCT.replace("a @ b", f"a.astype('{dtype}')"), variant).message
    assert "elements are wrong" in message and "never written" not in message


def test_a_returned_nan_passes_for_the_references_whatever_its_bits(project):
    variant = "import numpy as np\ndef run(a): return np.where(a < 0, np.uint32(2**32 - 1).view('f4'), abs(a) ** 0.5)"
    with np.errstate(invalid="ignore"):
        assert judged(project, PRODUCT.replace("a @ b", "a**0.5"), variant).status == "ok"
