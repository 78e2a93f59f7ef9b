"""torch extensions are compiled at build, once, in their variant's own folder. These are for the CPU, and tiny."""

import shutil

import pytest

from support import DOUBLING

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not shutil.which("ninja"), reason="no ninja")

# Python's own C interface, since torch's headers take a minute to compile.
EXTENSION = '''
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "same_name", nullptr, -1};
PyMODINIT_FUNC PyInit_same_name() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "factor", FACTOR);
  return module;
}
"""

def make(factor):
    return load_inline("same_name", SOURCE.replace("FACTOR", str(factor)), no_implicit_headers=True)
'''
AT_IMPORT = EXTENSION + "extension = make({!r})\ndef run(x): return extension.factor * x\n"


def judged(project, variants, **more):
    entries = {name: {"source": f"{name}.py", "arrays": "numpy"} | more.get(name, {}) for name in variants}
    project.write({"problem.py": DOUBLING} | {f"{name}.py": text for name, text in variants.items()})
    project.configure(s={"problem": "problem.py", "sizes": {"only": {"n": 9}}, "time_budget": 0.1, "variants": entries})
    return project.judge().variants


def at_import(factor):
    return AT_IMPORT.replace("{!r}", repr(factor))


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Counts those of the host compiler, and hangs while the file `hang` exists."""
    script = tmp_path / "counting-g++"
    script.write_text(
        f'#!/bin/sh\ncase " $* " in *" -c "*) echo "$CUDA_VISIBLE_DEVICES" >> {tmp_path}/count\n'
        f'[ -e {tmp_path}/hang ] && sleep 600;; esac\nexec g++ "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CXX", str(script))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    return lambda: (tmp_path / "count").read_text().splitlines()


def test_extensions_of_one_name_stay_apart_and_compile_once_with_no_gpu(project, compilations):
    swept = EXTENSION + "def setup(F): return make(F)\ndef run(x, state): return state.factor * x\n"
    variants = {"right": at_import(2), "wrong": at_import(3), "typo": at_import("nope"), "swept": swept}
    results = judged(project, variants, swept={"params": {"F": [3, 2]}})
    assert [each.status for each in results.values()] == ["ok", "wrong", "build_failed", "ok"]
    assert [point.status for point in results["swept"].points] == ["wrong", "ok"]
    assert "nope" in results["typo"].message and "Traceback" not in results["typo"].message
    assert compilations() == [""] * 5


def test_a_build_that_ran_out_of_time_does_not_block_the_next(project, compilations, tmp_path):
    (tmp_path / "hang").touch()
    late = judged(project, {"v": at_import(2)}, v={"build_timeout": 1})["v"]
    assert late.status == "timed_out" and "build_timeout" in late.message
    (tmp_path / "hang").unlink()
    project.write({"results/s/builds/v/same_name/lock": ""})
    assert judged(project, {"v": at_import(2)}, v={"build_timeout": 120})["v"].status == "ok"
