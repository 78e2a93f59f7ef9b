"""`calls` weights the sizes by how often they occur."""

import json

import pytest

from kernelrank.kinds import load_studies
from kernelrank.support.errors import KernelrankError
from support import DOUBLING, kernelrank

SLEEPS = (
    "import time\ndef run(x, n, SMALL, LARGE):\n    time.sleep((SMALL if n < 99 else LARGE) / 1e3)\n    return 2 * x\n"
)


def configured(project, **keys):
    times = {"base": (16, 16), "for_small": (1, 24), "for_large": (6, 8)}
    variants = {
        name: {"source": "v.py", "arrays": "numpy", "params": {"SMALL": small, "LARGE": large}}
        for name, (small, large) in times.items()
    }
    study = {"problem": "problem.py", "sizes": {"small": {"n": 33}, "large": {"n": 333}}, "time_budget": 0.15}
    return project.write({"problem.py": DOUBLING, "v.py": SLEEPS}).configure(s=study | {"variants": variants} | keys)


def test_the_final_the_selection_and_the_gate_follow_the_calls(project):
    for name, calls, selected in (
        ("old", {"small": 32, "large": 1}, "for_small"),
        ("new", {"small": 1, "large": 1}, "for_large"),
    ):
        configured(project, calls=calls).run()
        study = project.summary()["studies"]["s"]
        found = study["variants"][selected]
        mean = sum(count * found["sizes"][size]["median_ms"] for size, count in calls.items()) / sum(calls.values())
        assert (study["selected"], found["final_ms"]) == (selected, pytest.approx(mean))
        assert study["targets"][0]["actual"] == pytest.approx(study["variants"]["base"]["final_ms"] / mean)
        project.write({f"{name}.json": json.dumps(project.summary())})
    assert "the mean time of a call, with 1 at small, 1 at large" in project.read("results/report.html")
    gate = kernelrank("compare", "old.json", "new.json", "--threshold", "1", cwd=project.folder)
    assert gate.returncode == 0, gate.stdout + gate.stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"calls": {"smal": 1}}, "unknown size 'smal'"),
        ({"calls": {"small": 0}}, "at least one size must occur"),
        ({"calls": {"small": -1}}, "calls.small"),
        ({"calls": {"small": 1}, "final": "large"}, "either `calls` or `final`"),
    ],
)
def test_a_mistake_is_named(project, monkeypatch, keys, words):
    monkeypatch.chdir(configured(project, **keys).folder)
    with pytest.raises(KernelrankError, match=words):
        load_studies()
