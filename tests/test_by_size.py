"""Sizes that differ in their winners, and in how often they occur."""

import json

import pytest

from kernelrank.kinds import load_studies
from kernelrank.render import misses
from kernelrank.render.words import settings, telling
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
        ({"targets": [{"speedup": 1, "over": "best_peer"}]}, "unknown variant 'best_peer'"),
        ({"targets": [{"predicted_saving": "> 1"}]}, "unknown key 'predicted_saving'"),
        ({"calls": {"small": 0}}, "at least one size must occur"),
        ({"calls": {"small": -1}}, "calls.small"),
        ({"calls": {"small": 1}, "final": "large"}, "either `calls` or `final`"),
    ],
)
def test_a_mistake_is_named(project, monkeypatch, keys, words):
    monkeypatch.chdir(configured(project, **keys).folder)
    with pytest.raises(KernelrankError, match=words):
        load_studies()


def test_each_size_has_its_winner_and_a_target_may_name_them(project):
    configured(project, final="small", targets=[{"variant": "by_size", "speedup": "> 1.5", "size": "large"}])
    config = json.loads(project.read("config/variants.yaml"))["studies"]["s"]
    config["variants"]["rival"] = config["variants"]["base"] | {"params": {"SMALL": 30, "LARGE": 1}, "peer": True}
    config["targets"] += [
        {"variant": "by_size", "over": "best", "time": "< 1.5"},
        {"variant": "by_size", "error": "< 1"},
    ]
    output = project.configure(s=config).run()
    study = project.summary()["studies"]["s"]
    assert {size: each["variant"] for size, each in study["by_size"].items()} == {
        "small": "for_small",
        "large": "for_large",
    }
    assert study["by_size"]["large"]["params"] == {"SMALL": 6, "LARGE": 8} and study["by_size"]["large"]["gain"] > 2
    assert [target["status"] for target in study["targets"]] == ["pass", "pass", "not_measured"]
    tried = kernelrank("try", "s", "for_small", "for_large", "rival", cwd=project.folder).stdout
    for text in (output, project.read("results/report.html"), tried):
        assert "faster than for_small at large (n=333); the peer rival is the fastest at large (n=333)." in text


def test_a_target_for_every_size_meets_each_sizes_best_peer_and_is_shown_at_the_worst(project):
    over_peers = {"variant": "by_size", "over": "best_peer", "size": "every"}
    targets = [over_peers | {"speedup": bound} for bound in (">= 0.98", ">= 0.05", "< 2")]
    config = json.loads(configured(project, targets=targets).read("config/variants.yaml"))["studies"]["s"]
    for name, (small, large) in {"small_peer": (8, 40), "large_peer": (40, 1)}.items():
        config["variants"][name] = config["variants"]["base"] | {
            "params": {"SMALL": small, "LARGE": large},
            "peer": True,
        }
    result = project.configure(s=config).judge()

    assert [(each.status, each.variant, each.over) for each in result.targets] == [
        ("fail", "for_large", "large_peer"),
        ("pass", "for_large", "large_peer"),
        ("fail", "for_small", "small_peer"),
    ]
    assert result.targets[0].metric == "speedup of by_size over large_peer at its worst size (large)"
    assert "for_large would have to be" in misses.sentences(result)[0]

    for name in ("small_peer", "large_peer"):
        config["variants"][name]["source"] = "wrong.py"
    result = project.write({"wrong.py": "def run(x, SMALL, LARGE): return x"}).configure(s=config).judge()
    assert {(each.status, each.reason) for each in result.targets} == {("not_measured", "no peer is ranked")}


def test_a_size_is_told_by_the_values_that_set_it_apart():
    sizes = {f"b{n}": {"x_0": n, "x_1": 256, "keys_0": n, "keys_2": 4 * n, "_size": f"b{n}"} for n in (1, 8)}
    assert settings(telling(sizes, "b8")) == "x_0=8, keys_2=32"


def test_a_size_falls_back_on_the_baseline_and_never_on_a_tie(project):
    config = json.loads(configured(project, final="small", tie="20%").read("config/variants.yaml"))["studies"]["s"]
    for large, winner in ((32, "base"), (17, "for_small")):
        config["variants"]["for_small"]["params"]["LARGE"] = large
        result = project.configure(s=config | {"variants": dict(list(config["variants"].items())[:2])}).judge()
        assert [each.variant for each in result.by_size.values()] == ["for_small", winner]
