"""Sizes that do not fit in memory, and problems that fail, cost no more than they must."""

import json

import pytest

from kernelrank.analysis import compare
from kernelrank.device.devices import HOST
from kernelrank.engine.session import Session
from kernelrank.engine.task import Task
from kernelrank.formats.summary import Summary
from support import DOUBLING, kernelrank, sleeper

SIZES = {"small": {"n": 101}, "medium": {"n": 1001}, "large": {"n": 10001}}
TOO_MUCH = "n > 5000 and np.empty(2**50, 'u1')"
HUNGRY = f"import numpy as np\ndef run(x, n):\n    {TOO_MUCH}\n    return 2 * x\n"


def entry(problem="problem.py", **more):
    variants = {name: {"source": f"{name}.py", "arrays": "numpy"} for name in ("base", "quick")}
    return {"problem": problem, "sizes": SIZES, "time_budget": 0.05, "variants": variants} | more


def limited(function, statement=TOO_MUCH):
    """DOUBLING, with a statement at the start of one of its functions."""
    head = {"inputs": "def inputs(rng, n):", "reference": "def reference(x):"}[function]
    return DOUBLING.replace(head, f"{head}\n        n = {'n' if function == 'inputs' else 'x.size'}; {statement}")


@pytest.fixture
def pair(project):
    return project.write({"problem.py": DOUBLING, "base.py": sleeper(0.004), "quick.py": sleeper(0.001)})


@pytest.mark.parametrize("function", ["inputs", "reference"])
@pytest.mark.parametrize(("final", "left"), [({}, ["small", "medium"]), ({"final": "large"}, ["medium"])])
def test_a_size_that_the_problem_cannot_hold_is_left_out(pair, function, final, left):
    targets = [{"variant": "best", "speedup": "> 1", "size": size} for size in ("small", "large")]
    targets += [{"variant": "by_size", "speedup": "> 1", "size": "every"}]
    result = pair.write({"problem.py": limited(function)}).configure(s=entry(targets=targets, **final)).judge()
    assert (result.selected, result.final_sizes, result.variants["base"].rank) == ("quick", left, 2)
    (warning,) = result.warnings
    assert "Size large does not fit" in warning and "1.00 PiB" in warning and "problem.py:" in warning
    assert [(each.status, each.reason) for each in result.targets] == [
        ("pass", ""),
        *[("not_measured", "large does not fit in memory")] * 2,
    ]


def test_of_torchs_long_message_the_amounts_are_kept(pair):
    message = (
        "CUDA out of memory. Tried to allocate 64.00 MiB. GPU 0 has a total capacity of 11.63 GiB of which 3.19 MiB is "
        "free. Process 7 has 9.2 GiB memory in use. See documentation for Memory Management  (https://example.org/a#b)"
    )
    failing = f"n > 5000 and exec('raise MemoryError(text)', dict(text={message!r}))"
    (warning,) = pair.write({"problem.py": limited("inputs", failing)}).configure(s=entry()).judge().warnings
    assert "Tried to allocate 64.00 MiB. Only 3.19 MiB was free. (in inputs(), with n=10001)" in warning


def test_a_size_at_which_the_process_is_killed_is_left_out(pair):
    killed = "n > 5000 and __import__('signal').raise_signal(9)"
    result = pair.write({"problem.py": limited("inputs", killed)}).configure(s=entry()).judge()
    assert (result.selected, result.final_sizes) == ("quick", ["small", "medium"])


def test_a_baseline_that_does_not_fit_moves_the_final_and_the_others_keep_the_size(pair):
    result = pair.write({"base.py": HUNGRY}).configure(s=entry()).judge()
    assert result.final_sizes == ["small", "medium"] and result.variants["quick"].speedup
    assert [list(each.sizes) for each in result.variants.values()] == [["small", "medium"], list(SIZES)]


def test_a_variant_cannot_shed_a_size_for_the_others(pair):
    variants = entry()["variants"] | {"hungry": {"source": "hungry.py", "arrays": "numpy"}}
    result = pair.write({"hungry.py": HUNGRY}).configure(s=entry(variants=variants)).judge()
    hungry = result.variants["hungry"]
    assert (result.selected, result.final_sizes) == ("quick", list(SIZES))
    assert (hungry.status, hungry.rank, hungry.sizes["small"].rank) == ("ok", None, 1)
    assert "out of memory at large, so it has no Final" in hungry.warnings[0]


def test_a_search_goes_on_with_the_sizes_that_fit(pair):
    variants = entry()["variants"] | {
        "quick": {"source": "quick.py", "arrays": "numpy", "params": {"A": [1, 2, 3]}, "search": 2}
    }
    pair.write({"problem.py": limited("inputs")}).configure(s=entry(variants=variants)).run()
    assert list(pair.summary()["studies"]["s"]["variants"]["quick"]["sizes"]) == ["small", "medium"]


def test_try_ranks_on_the_sizes_that_fit(pair):
    pair.write({"problem.py": limited("reference")}).configure(s=entry())
    said = json.loads(kernelrank("try", "s", "quick", "--json", cwd=pair.folder).stdout)
    assert (said["variants"]["quick"]["rank"], list(said["variants"]["quick"]["sizes"])) == (1, ["small", "medium"])


def test_retry_measures_a_size_that_now_fits(pair):
    pair.write({"problem.py": limited("inputs", f"__import__('os').nice(0) > 15 and {TOO_MUCH}")}).configure(s=entry())
    command, pair.command = pair.command, lambda *words, **options: ["nice", "-n19", *command(*words, **options)]
    pair.run()
    assert pair.summary()["studies"]["s"]["final_sizes"] == ["small", "medium"]
    pair.command = command
    pair.run("--config", "retry=true")
    assert pair.summary()["studies"]["s"]["final_sizes"] == list(SIZES)


def test_broken_problems_leave_the_other_studies_their_report(pair):
    broken = {
        "raises": (limited("reference", "nope"), "NameError"),
        "syntax": ("def inputs(:", "SyntaxError"),
        "imports": ("import no_such_library", "no_such_library"),
        "segfaults": (limited("inputs", "__import__('ctypes').string_at(0)"), "signal 11"),
        "never_fits": (limited("inputs", "np.empty(2**50)"), "no size fits"),
    }
    pair.write({f"{name}.py": text for name, (text, _) in broken.items()})
    said = pair.configure(good=entry(), **{name: entry(f"{name}.py") for name in broken}).run(cores=2)
    studies = pair.summary()["studies"]
    assert studies["good"]["selected"] == "quick"
    for name, (_, words) in broken.items():
        assert words in studies[name]["variants"]["quick"]["message"] and words in said
        assert words in pair.read("results/report.html")


def test_the_gate_fails_on_a_broken_problem_and_compares_no_unlike_finals(pair):
    def summary(problem):
        return Summary(1, {"s": pair.write({"problem.py": problem}).configure(s=entry()).judge()})

    whole, cut, broken = summary(DOUBLING), summary(limited("inputs")), summary(limited("inputs", "nope"))
    cut.studies["s"].variants["quick"].final_ms *= 100
    assert not compare.compare(whole, cut, 5, False).failed
    assert compare.compare(whole, broken, 5, False).failed


def test_a_ceiling_that_found_no_room_is_left_for_the_next_chance(monkeypatch):
    def ceiling(name):
        if name == "bfloat16":
            raise MemoryError
        return {"bytes": 1}.get(name)

    monkeypatch.setattr(HOST, "ceiling", ceiling)
    assert Session().ceilings(Task(None, {}, ""), ["bytes", "bfloat16", "fp8"]) == {"bytes": 1, "fp8": None}
