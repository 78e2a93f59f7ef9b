"""Intervals, ties, verdicts and the stopping rule, on seeded samples."""

import dataclasses
import random

import numpy as np
import pytest

from kernelrank.analysis.ranking import ranks
from kernelrank.analysis.standings import Standings
from kernelrank.analysis.statistics import Estimate, combined, median
from kernelrank.analysis.targets import status_of, verdict_of
from kernelrank.config.bounds import parse_bound
from kernelrank.config.model import CLOCKS
from kernelrank.engine.entrant import Runs, samples_in_turn
from kernelrank.formats.measurements import Check, Samples, SizeTiming, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.kinds import load_studies
from kernelrank.timing.rounds import StoppingRule, take_turns
from support import ROOT

ROUNDS, PER_TURN, TRIALS = 30, 5, 100


def plain(rng):
    return 1 + 0.01 * rng.standard_normal((ROUNDS, PER_TURN))


NOISES = {
    "plain": plain,
    "drift": lambda rng: plain(rng) * np.linspace(0.95, 1.05, ROUNDS)[:, None],
    "outliers": lambda rng: plain(rng) * np.where(rng.random((ROUNDS, PER_TURN)) < 0.1, 20, 1),
    "two modes": lambda rng: plain(rng) * np.where(rng.random((ROUNDS, PER_TURN)) < 0.25, 1.2, 1),
    "turns that differ": lambda rng: plain(rng) * (1 + 0.01 * rng.standard_normal((ROUNDS, 1))),
    "a coarse clock": lambda rng: np.round(plain(rng) / 0.004) * 0.004,
}
EVEN_MODES = {"even modes": lambda rng: plain(rng) * np.where(rng.random((ROUNDS, 1)) < 0.5, 1.2, 1)}


def places(noise, factor):
    rng = np.random.default_rng(1)
    return [ranks({"a": median(noise(rng)), "b": median(factor * noise(rng))}, margin=0.01) for _ in range(TRIALS)]


@pytest.mark.parametrize("kind", NOISES | EVEN_MODES)
def test_noise_is_not_crowned(kind):
    assert sum(each["a"] != each["b"] for each in places((NOISES | EVEN_MODES)[kind], 1.0)) <= 1


@pytest.mark.parametrize("kind", NOISES)
def test_three_percent_is_found(kind):
    assert sum(each == {"a": 1, "b": 2} for each in places(NOISES[kind], 1.03)) >= 95


@pytest.mark.parametrize("rounds", [2, 3, 5, 30])
def test_an_interval_holds_the_truth_as_often_as_it_says(rounds):
    rng = np.random.default_rng(2)
    intervals = [(median(1.5 * plain(rng)[:rounds]) / median(plain(rng)[:rounds])).interval() for _ in range(200)]
    assert sum(low <= 1.5 <= high for low, high in intervals) >= 184


def test_one_round_has_no_interval():
    assert median([[1.0, 2.0, 3.0]]).interval() is None


def test_small_steps_do_not_chain_into_one_tie():
    times = {name: Estimate(value) for name, value in {"a": 1, "b": 1.008, "c": 1.016, "d": 2}.items()}
    assert ranks(times, margin=0.01) == {"a": 1, "b": 1, "c": 3, "d": 4}


@pytest.mark.parametrize(
    ("processes", "times_us", "separated"),
    [(1, (10.0, 10.25), True), (3, (10.0, 10.25), False), (3, (100, 102.5), True)],
)
def test_the_offset_between_two_processes_is_not_crowned(monkeypatch, processes, times_us, separated):
    monkeypatch.chdir(ROOT)
    study, names = load_studies(only=["embedding"])["embedding"], ("torch", "custom_op")
    samples = {
        name: Samples(rounds_ms={"cold": [[us / 1e3] * 5] * 10}) for name, us in zip(names, times_us, strict=True)
    }
    timing = Timing(sizes={size: SizeTiming(samples) for size in study.sizes}, own_processes=processes)
    standings = Standings(study, Measurements(timing, {name: Check({}) for name in study.variants}))
    for size in ("small", None):
        found = ranks({name: standings.comparable_time(name, size) for name in names}, standings.margin(size))
        assert (found["torch"] < found["custom_op"]) == separated


@pytest.mark.parametrize(("calls", "final"), [({}, 10), ({"small": 32, "large": 1}, 4)])
def test_final_is_the_geometric_mean_or_the_mean_of_a_call(monkeypatch, calls, final):
    monkeypatch.chdir(ROOT)
    study = dataclasses.replace(load_studies(only=["embedding"])["embedding"], calls=calls)
    rng = np.random.default_rng(0)
    found = combined({"small": median(plain(rng)), "large": median(100 * plain(rng))}, study.final)
    low, high = found.interval()
    assert 0.99 * final < low < found.value < high < 1.01 * final


@pytest.mark.parametrize(
    ("bound", "status"),
    [
        (">= 1.4", "pass"),
        (">= 1.5", "inconclusive"),
        (">= 1.6", "fail"),
        ("1.4 to 2", "pass"),
        ("1.4999 to 1.5001", "inconclusive"),
        ("1 to 1.2", "fail"),
    ],
)
def test_a_target_is_inconclusive_where_its_interval_straddles_the_bound(bound, status):
    assert status_of(median(1.5 * plain(np.random.default_rng(3))), parse_bound(bound, "speedup", False)) == status


@pytest.mark.parametrize(
    ("speedup", "bound", "status"),
    [
        (0.998, ">= 1", "inconclusive"),
        (1.009, ">= 1", "inconclusive"),
        (1.009, "> 1", "inconclusive"),
        (0.998, ">= 0.95", "pass"),
        (1.009, ">= 1.05", "fail"),
        (1.02, ">= 1", "pass"),
        (0.98, ">= 1", "fail"),
    ],
)
def test_a_tie_neither_passes_nor_fails_a_target_of_one(speedup, bound, status):
    assert status_of(Estimate(speedup), parse_bound(bound, "speedup", False), margin=0.01) == status


def test_nan_never_passes():
    assert status_of(median([[np.nan], [np.nan]]), parse_bound("< 1", "loss", False)) == "fail"


@pytest.mark.parametrize(
    ("statuses", "verdict"),
    [
        (["pass", "pass"], "success"),
        (["pass", "not_measured"], "partial"),
        (["pass", "fail"], "partial"),
        (["fail", "inconclusive"], "failed"),
        (["inconclusive", "not_measured"], "inconclusive"),
    ],
)
def test_verdicts(statuses, verdict):
    assert verdict_of(statuses) == verdict


def play(costs_s, spread, budget_s=2):
    clock, order, rng = [0.0], [], random.Random(4)

    def turn_of(name):
        def turn(last):
            clock[0] += costs_s[name]
            order.append((name, last))
            return 1 + rng.gauss(0, spread)

        return turn

    take_turns([turn_of(name) for name in costs_s], StoppingRule(budget_s), rng, lambda: clock[0])
    return order


def test_tight_samples_stop_early_and_noisy_ones_go_on():
    assert (len(play({"a": 0.001}, 0.0001)), len(play({"a": 0.001}, 0.1))) == (11, 60)


@pytest.mark.parametrize(("budget_s", "noise", "rounds"), [(1, 0.3, 60), (20, 0.3, 600), (99, 0.3, 1200), (20, 0, 11)])
def test_a_larger_budget_buys_more_rounds_where_the_noise_needs_them(budget_s, noise, rounds):
    assert len(play({"a": 0.001}, noise, budget_s)) == rounds


@pytest.mark.parametrize(("time", "wobble", "tight"), [(1.02, 0.004, False), (1.2, 0.004, True), (5, 0.02, False)])
def test_a_clear_loser_keeps_the_rounds_going_only_until_it_is_good_to_one_per_cent(time, wobble, tight):
    loser = [time * (1 + wobble * sign) for sign in (1, -1) * 5]
    assert StoppingRule(budget_s=2).are_tight([[1.0] * 10, loser]) == tight


@pytest.mark.parametrize(("turn_s", "disturbed", "turns"), [(0.02, None, 3), (0.02, 0, 10), (0.02, 2, 10), (0.3, 1, 3)])
def test_one_disturbed_turn_of_a_few_moves_no_rank_if_more_are_cheap(turn_s, disturbed, turns):
    rounds, announced = [], []

    def turn(last):
        announced.append(last)
        rounds.append([4 + 0.01 * len(rounds) + 4 * (len(rounds) == disturbed)])
        return rounds[-1][0]

    take_turns([turn], StoppingRule(budget_s=0.05), random.Random(0), lambda: turn_s * len(rounds))
    assert (len(rounds), announced[-1]) == (turns, True)
    if turn_s < 0.1:
        assert ranks({"slow": median(rounds), "quick": median([[1.0], [1.001], [1.002]])}, 0.01)["slow"] == 2


def test_a_slow_variant_stops_alone_and_every_last_turn_is_announced():
    order = play({"slow": 10.0, "a": 0.001, "b": 0.001}, 0.1)
    assert [last for name, last in order if name == "slow"] == [False, True]
    assert [last for name, last in order if name == "a"] == [False] * 59 + [True]
    quick = [name for name, _ in order if name != "slow"]
    assert set(quick[::2]) == {"a", "b"}  # neither always goes first


@pytest.mark.parametrize("ranking_clock", CLOCKS)
@pytest.mark.parametrize("count", [2, 5])
def test_the_first_short_run_after_a_process_wakes_counts_on_no_clock(ranking_clock, count):
    others = [clock for clock in CLOCKS if clock != ranking_clock]
    runs = Runs.of(ranking_clock, others, count, on_gpu=True)
    assert [len(runs.places(clock)) for clock in (ranking_clock, *others)] == [count, *[2] * len(others)]
    assert min(place for clock in CLOCKS for place in runs.places(clock)) == 1


def test_a_long_run_is_not_repeated_only_to_warm_up():
    assert Runs.of("cold", ["hot", "end_to_end"], 1, on_gpu=True) == Runs(["end_to_end", "hot", "cold"], 0)
    assert Runs.of("end_to_end", [], 1, on_gpu=False).clocks == ["end_to_end"]


def test_only_the_gpus_own_time_is_taken_in_short_turns():
    assert [samples_in_turn(0.001, 0.0008, includes_host) for includes_host in (False, True)] == [1, 5]
