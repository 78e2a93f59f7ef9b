"""How often the test of a distribution errs. tests/mistakes has it on dropout and on a sampler, through the workflow."""

import itertools
import types

import numpy as np
import pytest

from kernelrank import api
from kernelrank.checking import randomness
from kernelrank.checking.tensors import adopt
from kernelrank.kinds import problems

DRAWS = {
    "dropout": lambda rng, x: x * (rng.random(x.shape) > 0.3) / 0.7,
    "noise": lambda rng, x: x + rng.standard_normal(x.shape),
    "one token": lambda rng, x: (x[:9] + rng.gumbel(size=9)).argmax(keepdims=True),
    "one draw for all": lambda rng, x: x * rng.exponential(),
}


def distribution_of(draw, rng, size=24):
    problem = types.ModuleType("problem")
    problem.inputs = lambda rng: {"x": rng.standard_normal(size)}
    problem.reference = lambda x: draw(rng, x)
    case = problems.draw(problem, {}, 0)
    assert case.reruns.notice_randomness(512) == {"out"}
    return randomness.Distribution(case), lambda other: {"out": adopt(other(rng, case.inputs["x"].data))}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_false_alarms_stay_below_their_bound(monkeypatch, draw):
    """At a bound of one in ten, since one in a million could not be seen."""
    monkeypatch.setattr(randomness, "FALSE_ALARMS", 0.1)
    monkeypatch.setattr(randomness, "MAX_RUNS", randomness.MIN_RUNS)
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(60):
        distribution, run = distribution_of(draw, rng)
        alarms += bool(distribution.objection(lambda run=run: run(draw), {}))
    assert alarms <= 6


@pytest.mark.parametrize(("first", "second"), [*itertools.permutations(["dropout", "noise", "one draw for all"], 2)])
def test_another_distribution_is_told(first, second):
    distribution, run = distribution_of(DRAWS[first], np.random.default_rng(0))
    assert "out is random" in distribution.objection(lambda: run(DRAWS[second]), {})


@pytest.mark.parametrize("mask", [(256, 1), (1, 16), (256, 4, 1)], ids=["rows", "columns", "vectors of four"])
def test_draws_that_go_together_are_told_and_not_called_too_many_or_too_few(mask):
    def shared(rng, x):
        return (x.reshape(256, *mask[1:-1], -1) * (rng.random(mask) > 0.1)).ravel()

    for seed in range(10):
        rng = np.random.default_rng(seed)
        distribution, run = distribution_of(lambda rng, x: x * (rng.random(x.shape) > 0.1), rng, 4096)
        assert "not drawn independently" in distribution.objection(lambda run=run: run(shared), {})


def test_the_users_check_applies_as_well():
    rng, p = np.random.default_rng(0), np.tile([0.5, 0.3, 0.2, 0.0], (50, 1))

    def sample(p):
        return (p / rng.exponential(size=p.shape)).argmax(1)

    functions = {"sample": sample, "argmax": lambda p: p.argmax(1)}
    frame = api.bench(functions, p, check=lambda got: "an impossible token" if got.max() > 2 else None)
    assert list(frame["status"]) == ["ok", "wrong"] and "its draws repeat" in frame["message"][1]
    assert "never" in api.bench({"sample": sample}, p, check=lambda got: "never")["message"][0]
