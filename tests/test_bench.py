"""`api.bench`: functions and their arrays, in the calling process."""

import re
import time

import numpy as np
import pytest

from kernelrank import api


def slow(x):
    time.sleep(0.002)
    return 2 * x


def outcomes(frame):
    return dict(zip(frame["variant"], frame["status"], strict=True))


def test_functions_are_checked_and_ranked_and_the_table_says_what_it_lacks(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, kept = np.random.default_rng(0).standard_normal(1001), {}
    before = x.copy()
    functions = {
        "slow": slow,
        "quick": lambda x: x + x,
        "wrong": lambda x: 3 * x,
        "raises <b>": lambda x: 1 / 0,
        "keeps": lambda x: kept.setdefault(id(x), 2 * x),
        "in_place": lambda x: np.multiply(x, 2, x),
    }
    frame = api.bench(functions, x)
    assert list(frame["variant"][:2]) == ["quick", "slow"] and list(frame["rank"][:2]) == [1, 2]
    assert list(outcomes(frame).values())[2:] == ["wrong", "crashed", "wrong", "wrong"]
    assert frame["speedup"][0] > 1 and list(frame["baseline"][:2]) == [False, True]
    assert {"study", "final_ms", "speedup_low", "selected", "message"} <= set(frame.columns)
    assert "no crash isolation" in repr(frame) and "raises &lt;b&gt;" in frame._repr_html_()
    assert np.array_equal(x, before) and list(tmp_path.iterdir()) == [] and capsys.readouterr().out == ""


def test_an_argument_that_is_filled_is_an_output_even_if_it_already_holds_the_result():
    x = np.arange(1, 100, dtype=np.float32)
    out = 3 * x
    functions = {"fills": lambda x, out, k: np.copyto(out, k * x), "idle": lambda x, out, k: None}
    assert outcomes(api.bench(functions, x, out, 3)) == {"fills": "ok", "idle": "wrong"}


def test_a_reference_several_results_and_a_transposed_argument():
    def both(x):
        assert x.flags.f_contiguous
        return x.sum(0), x.argmax()

    x = np.random.default_rng(0).random((7, 9)).T
    frame = api.bench({"half": lambda x: (x.sum(0), None), "both": both}, x, reference=both)
    assert outcomes(frame) == {"both": "ok", "half": "wrong"}


@pytest.mark.parametrize(
    ("functions", "arguments", "words"),
    [
        ([slow], [np.ones(3)], "names and functions"),
        ({"a": lambda: 1}, [], "arrays as its arguments"),
        ({"a": lambda x: None}, [np.ones(3)], "nothing can be checked"),
        ({"a": lambda: 1}, [np.ones(3)], "the reference failed: TypeError"),
    ],
)
def test_a_mistake_is_named(functions, arguments, words):
    with pytest.raises(api.KernelrankError, match=words):
        api.bench(functions, *arguments)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_tensors_and_switches_are_left_as_they_were(device):
    torch = pytest.importorskip("torch")

    def needs_gradients(x):
        return torch.autograd.grad((x * x).sum(), x)[0]

    def switches(x):
        torch.set_grad_enabled(False)
        return x + x

    x = torch.randn(33, 65, device=device, dtype=torch.bfloat16).T.requires_grad_()
    frame = api.bench({"autograd": needs_gradients, "switches": switches, "wrong": lambda x: x * x}, x)
    assert outcomes(frame) == {"switches": "ok", "autograd": "ok", "wrong": "wrong"}, repr(frame)
    assert torch.is_grad_enabled() and x.grad is None


@pytest.mark.gpu
def test_cupy_arrays_are_timed_on_the_gpu():
    import cupy

    x = cupy.random.default_rng(0).random(1 << 22, dtype="float32")
    frame = api.bench({"twice": lambda x: (x + 0) * 2, "once": lambda x: x * 2}, x)
    assert list(frame["variant"]) == ["once", "twice"] and frame["gpu"][0], repr(frame)


def test_containers_as_arguments_and_results():
    def step(caches, x):
        caches["k"][1][:] = x
        return {"out": [2 * x, x[:3] + 1], "lse": None}, caches["k"][1]

    functions = {
        "step": step,
        "only the rest": lambda caches, x: step(caches, x)[0],
        "forgets the cache": lambda caches, x: {"out": (2 * x, x[:3] + 1)},
        "ragged otherwise": lambda caches, x: (step(caches, x), {"out": [2 * x]})[1],
    }
    frame = api.bench(functions, {"k": [np.zeros(5), np.zeros(33)]}, np.random.default_rng(0).standard_normal(33))
    assert [outcomes(frame)[name] for name in functions] == ["ok", "ok", "wrong", "wrong"], repr(frame)
    assert "caches[k][1]: 33 of 33" in repr(frame) and "it must return [{'out': [" in repr(frame)


def test_its_remedies_are_its_own_keywords():
    x = np.random.default_rng(0).standard_normal(999, dtype=np.float32)
    functions = {"exact": lambda x: np.sin(x), "rough": lambda x: np.sin(x).astype("f2").astype("f4")}
    tolerance = float(re.search(r"`tolerance=(\S+)`", repr(api.bench(functions, x)))[1])
    assert set(api.bench(functions, x, tolerance=tolerance)["status"]) == {"ok"}

    def is_largest(got, x):
        return None if x[got] == x.max() else "it is not the largest"

    ties = {"first": lambda x: x.argmax(), "last": lambda x: len(x) - 1 - x[::-1].argmax(), "any": lambda x: x.argmin()}
    assert "give bench() a `check=`" in repr(api.bench(ties, x.clip(max=1)))
    assert outcomes(api.bench(ties, x.clip(max=1), check=is_largest)) == {"first": "ok", "last": "ok", "any": "wrong"}


@pytest.mark.parametrize(
    "keys", [{"tolerance": -1}, {"tolerance": {"rtoll": 1}}, {"tolerance": {"like": "b"}}, {"fixed": 3}, {"check": "x"}]
)
def test_a_bad_keyword_is_named(keys):
    with pytest.raises(api.KernelrankError, match=f"bench.*{next(iter(keys))}"):
        api.bench({"a": slow}, np.ones(3), **keys)
