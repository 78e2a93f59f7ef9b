"""A right and a wrong kernel in each of the Python languages beside Triton."""

import importlib.util

import pytest

from support import ROOT

pytestmark = pytest.mark.gpu

LANGUAGES = {
    "numba": ("numba", "cupy"),
    "gluon": ("triton", "torch"),
    "pallas": ("jax", "jax"),
    "helion": ("helion", "torch"),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_it_is_checked_timed_and_traced(project, language):
    package, arrays = LANGUAGES[language]
    if not importlib.util.find_spec(package):
        pytest.skip(f"no {package}")
    right = (ROOT / f"tests/dsl/in_{language}.py").read_text()
    right += "\nimport numpy\nnumpy.row_stack = numpy.vstack\n"  # numba-cuda 0.30 wants it, and NumPy 2.5 has none
    project.copy("tests/cuda").write(
        {"right.py": right, "wrong.py": right.replace(", a * ", ", 2 * ").replace("] = a * ", "] = 2 * ")}
    )
    variants = {name: {"source": f"{name}.py", "arrays": arrays} for name in ("right", "wrong")}
    study = {"problem": "tests/cuda/problem.py", "sizes": {"only": {"n": 1_000_003}}, "variants": variants}
    project.configure(s=study | {"counters": True}).run(cores=2)
    found = project.summary()["studies"]["s"]["variants"]

    assert [each["status"] for each in found.values()] == ["ok", "wrong"], [each["message"] for each in found.values()]
    at = found["right"]["sizes"]["only"]
    assert any("saxpy" in name for name in at["breakdown"]["kernels_ns"]), at["breakdown"]
    lines = [line for kernel in found["right"]["profile"]["counters"] for line in kernel["lines"]]
    has_its_line = any("a * " in line["text"] for line in lines if line["file"] == "right.py")
    assert lines and has_its_line == (language != "pallas"), lines  # jax compiles without line information
    assert ("steady" in at["clocks_ms"]) == (language != "pallas"), found["right"]["notes"]
