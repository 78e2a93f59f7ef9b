"""Searches and grids through the real workflow: what they find, and that they measure no point twice."""

import itertools
import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelrank.analysis.search import strategy
from kernelrank.config import expressions, space
from support import DOUBLING, NO_GPU, kernelrank

# A bowl around A=5, B=3 and MODE=fast. Each set-up leaves a line, with whether it is the second size's.
BOWL = """
    import os, time

    def setup(A, B, MODE, n):
        with open(os.environ["VISITS"], "a") as file:
            print(A, B, MODE, n, file=file)

    def run(x, n, A, B, MODE):
        if A == 0:
            os._exit(3)
        time.sleep(0.001 + 0.0004 * (abs(A - 5) + abs(B - 3) + 2 * (MODE != "fast")))
        return 2 * x + (B == 7 and n == 13)
"""
SPACE = {"A": list(range(10)), "B": list(range(10)), "MODE": ["slow", "fast"]}


class Tuning:
    def __init__(self, project, log):
        self.project, self.log, self.env = project, log, NO_GPU | {"VISITS": str(log)}
        project.write({"problem.py": DOUBLING, "bowl.py": BOWL})

    def configure(self, sizes=(100,), **entry):
        variant = {"source": "bowl.py", "arrays": "numpy", "params": SPACE} | entry
        study = {"problem": "problem.py", "sizes": {f"n{n}": {"n": n} for n in sizes}, "check_sizes": [{"n": 13}]}
        self.project.configure(s=study | {"time_budget": 0.05, "variants": {"bowl": variant}})
        return self

    def visits(self):
        return {tuple(line.split()[:3]) for line in self.log.read_text().splitlines()} if self.log.exists() else set()

    def run(self, *arguments, cores=2):
        """The points that ran."""
        self.log.unlink(missing_ok=True)
        self.output = self.project.run(*arguments, env=self.env, cores=cores)
        self.result = self.project.summary()["studies"]["s"]["variants"]["bowl"]
        return self.visits()

    def points(self, key="points"):
        listed = self.result["search"][key]
        return {tuple(str(value) for value in each.get("params", each).values()) for each in listed}


@pytest.fixture
def tuning(project):
    return Tuning(project, project.folder / "results" / ".visits")


def test_a_search_finds_the_best_and_a_larger_one_goes_on_from_it(tuning):
    first = tuning.configure(search=40, where="A + B < 16").run()
    assert len(first) == 40 and first == tuning.points() and all(int(a) + int(b) < 16 for a, b, _ in first)
    assert "s/bowl: 40 of 40 points" in tuning.output and tuning.result["search"]["allowed"] == 188
    failures = {
        (each["params"]["A"], each["params"]["B"]): each["failure"] for each in tuning.result["search"]["points"]
    }
    for (a, b), failure in failures.items():
        assert (failure and failure["status"]) == ("crashed" if a == 0 else "wrong" if b == 7 else None)
    assert tuning.run() == set()

    second = tuning.configure(search=56, where="A + B < 16").run()
    assert len(second - first) == 16 and second & first <= tuning.points("finalists")
    assert tuning.result["sizes"]["n100"]["params"] == {"A": 5, "B": 3, "MODE": "fast"}
    page = tuning.project.read("results/report.html")
    assert "Search of bowl" in page and "Which params matter" in page and "56 of 188 points were tried" in page
    assert kernelrank("export", "s", cwd=tuning.project.folder).returncode == 0
    assert json.loads(tuning.project.read("results/s/export/params.json"))["sizes"]["n100"]["params"]["A"] == 5


def test_an_interrupted_search_goes_on(tuning):
    tuning.configure(search=32)
    command = tuning.project.command(cores=1)
    with subprocess.Popen(
        command, cwd=tuning.project.folder, env=os.environ | tuning.env, start_new_session=True, stderr=subprocess.PIPE
    ) as run:
        next(line for line in run.stderr if b"16 of 32" in line)
        done = tuning.visits()
        time.sleep(0.2)
        os.killpg(run.pid, signal.SIGKILL)
    again = tuning.run()
    assert len(tuning.points()) == 32 and len(again & done - tuning.points("finalists")) <= len(done) - 16


def test_each_size_gets_a_winner_that_meets_its_condition(tuning):
    tuning.configure(sizes=(100, 200), search=12, where=["(A > 5) == (n > 100)", "A > 0", "B != 7"]).run()
    assert [at["params"]["A"] > 5 for at in tuning.result["sizes"].values()] == [False, True]


def test_a_search_in_which_every_point_fails_says_why(tuning):
    tuning.configure(search=3, params=SPACE | {"B": 7, "A": [1, 2]}).run()
    assert (tuning.result["status"], len(tuning.points())) == ("wrong", 3)


def test_a_search_begins_again_after_an_edit_and_on_request(tuning):
    first = tuning.configure(search=6).run()
    assert tuning.run("--config", "remeasure=all") == first
    tuning.project.write({"bowl.py": BOWL + "    # edited\n"})
    assert tuning.run() == first


def test_try_searches_and_the_report_takes_its_points(tuning):
    (tuning.project.folder / "results").mkdir()
    done = kernelrank("try", "s", "--json", cwd=tuning.configure(search=10).project.folder, env=tuning.env)
    assert json.loads(done.stdout)["variants"]["bowl"]["status"] == "ok" and len(tuning.visits()) == 10
    assert tuning.run() <= tuning.points("finalists")


def test_one_more_value_of_a_grid_adds_only_its_own_points(tuning):
    params = {"A": [0, 1, 9], "B": 3, "MODE": "fast"}
    assert len(tuning.configure(params=params).run()) == 3
    added = tuning.configure(params=params | {"A": [0, 1, 5, 9], "MODE": ["fast"]}).run()
    assert added == {("5", "3", "fast")}
    assert [point["status"] for point in tuning.result["points"]] == ["crashed", "ok", "ok", "ok"]
    assert all(point["sizes"] for point in tuning.result["points"][1:])
    assert tuning.configure(params=params | {"A": [5, 9], "B": [3, 9]}).run() == {
        *(("5", "3", "fast"), ("5", "9", "fast"), ("9", "9", "fast"))
    }


def test_points_that_were_taken_over_run_again_when_a_file_that_they_read_changes(tuning):
    reading = BOWL.replace("return 2 * x", "return float(open('factor' + '.txt').read()) * x")
    tuning.project.write({"bowl.py": reading, "factor.txt": "2"})
    for values in ([4, 5, 6], [4, 5]):
        tuning.configure(params={"A": values, "B": 3, "MODE": "fast"}).run()
    tuning.project.write({"factor.txt": "3"})
    assert len(tuning.run()) == 2 and tuning.result["status"] == "wrong"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"params": dict.fromkeys("ABCD", tuple(range(10)))}, "Add `search: 100`"),
        ({"params": dict.fromkeys("ABCDEFG", tuple(range(10))), "search": 5}, "10,000,000 points"),
        ({"params": {"A": 1}, "search": 5}, "nothing to search"),
        ({"search": 0}, "search"),
        ({"search": 5, "where": "A > 99"}, "no point"),
        ({"search": 5, "where": "A < 1 or Z > 1"}, "unknown name 'Z'"),
    ],
)
def test_a_mistake_stops_the_run(tuning, entry, words):
    done = kernelrank("try", "s", cwd=tuning.configure(**entry).project.folder, env=NO_GPU)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


CONDITIONS = ["A < B", "C != 0 and A % C == 0", "n / (B + 1) > C", "A + B + C > 4 or n < 3", "n > 1", "not B"]


@given(st.lists(st.sampled_from(CONDITIONS), max_size=3), st.permutations("ABC"), st.integers(1, 6))
def test_the_listed_points_are_those_that_meet_the_conditions(where, names, n):
    choices = dict.fromkeys(names, (0, 1, 2, 3))
    wanted = [
        values
        for values in itertools.product(range(4), repeat=3)
        if all(expressions.evaluate(text, {"n": n, **dict(zip(names, values, strict=True))}) for text in where)
    ]
    assert list(space.within(choices, where, {"n": n})) == wanted


def test_the_strategy_finds_a_needle_in_a_million_and_repeats_itself():
    choices, target = [[2**power for power in range(10)]] * 6, np.array([7, 2, 5, 0, 9, 4])
    allowed = np.indices([10] * 6).reshape(6, -1).T

    def search(count):
        tried = np.empty((0, 6), np.int64)
        while len(tried) < count:
            times = np.where(tried[:, 0] < 2, np.inf, 1 + 0.2 * np.abs(tried - target).sum(axis=1))
            tried = np.vstack([tried, strategy.choose(choices, allowed, tried, times, strategy.BATCH, seed=0)])
        return tried.tolist()

    tried = search(120)
    assert target.tolist() in tried and len(set(map(tuple, tried))) == 120 and search(24) == tried[:24]
