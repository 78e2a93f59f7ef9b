"""The search's strategy on exhaustive results, beside random search and Kernel Tuner's genetic algorithm.

python benchmarks/search.py FOLDER [--runs 21], with `pip install kernel_tuner`. It needs no GPU.

FOLDER is a checkout of github.com/AutoTuningAssociation/benchmark_hub (MIT). Trying a point gives the median of five of
its recorded samples, drawn at random. A run scores the mean time of the point that it believes to be the best.
"""

import argparse
import contextlib
import gzip
import json
import random
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from kernelrank.analysis.search import strategy

BUDGET, SAMPLES, AIM = 200, 5, 0.95
Point = tuple[int, ...]


class Space:
    def __init__(self, path: Path) -> None:
        data = json.loads(gzip.decompress(path.read_bytes()))
        self.params: dict[str, list[Any]] = data["tune_params"]
        self.samples: dict[Point, list[float]] = {
            tuple(values.index(entry[name]) for name, values in self.params.items()): (
                entry["times"] if isinstance(entry["time"], float) else [np.inf]
            )
            for entry in data["cache"].values()
        }
        self.points = np.array(list(self.samples))
        self.best = min(map(statistics.fmean, self.samples.values()))


class Run:
    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.seed, self.random = space, seed, random.Random(seed)
        self.times: dict[Point, float] = {}

    def measure(self, point: Point) -> float:
        """Only a new point costs a try."""
        if point not in self.times:
            self.times[point] = statistics.median(self.random.choices(self.space.samples[point], k=SAMPLES))
        return self.times[point]

    def score(self) -> float:
        return self.space.best / statistics.fmean(self.space.samples[min(self.times, key=self.times.__getitem__)])


def ours(run: Run) -> None:
    choices = list(run.space.params.values())
    while (left := BUDGET - len(run.times)) > 0:
        tried, times = np.array(list(run.times), int).reshape(-1, len(choices)), np.array(list(run.times.values()))
        for point in strategy.choose(choices, run.space.points, tried, times, min(strategy.BATCH, left), run.seed):
            run.measure(tuple(point))


def at_random(run: Run) -> None:
    for point in run.random.sample(list(run.space.samples), BUDGET):
        run.measure(point)


def genetic(run: Run) -> None:
    """Kernel Tuner's own loop at its defaults, with the replay as its cost function."""
    from kernel_tuner.searchspace import Searchspace
    from kernel_tuner.strategies import genetic_algorithm
    from kernel_tuner.util import StopCriterionReached

    space = run.space
    indices = {name: list(range(len(values))) for name, values in space.params.items()}
    cache = {point: dict(zip(indices, point, strict=True)) for point in space.samples}
    known = {"tune_params": indices, "tune_params_keys": list(indices), "cache": cache}
    searchspace = Searchspace(None, None, None, from_cache=known)

    def evaluate(population: list[list[int]], check_restrictions: bool) -> list[float]:
        times = []
        for point in population:
            if len(run.times) == BUDGET:
                raise StopCriterionReached
            times.append(run.measure(tuple(point)))
        return times

    random.seed(run.seed)
    np.random.seed(run.seed)
    cost = mock.Mock(eval_all=evaluate, get_start_pos=lambda: list(run.random.choice(list(space.samples))))
    with mock.patch.object(genetic_algorithm, "CostFunc", return_value=cost), contextlib.suppress(StopCriterionReached):
        while len(run.times) < BUDGET:  # a population that has converged starts anew
            genetic_algorithm.tune(searchspace, None, mock.Mock(strategy_options={}, verbose=False))


def median_score(search: Callable[[Run], None], space: Space, runs: int) -> float:
    attempts = [Run(space, seed) for seed in range(runs)]
    for run in attempts:
        search(run)
    return statistics.median(run.score() for run in attempts)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=21)
    options = parser.parse_args()
    print("| Space | Points | kernelrank | Random | Genetic | Status |\n| --- | ---: | ---: | ---: | ---: | --- |")
    for path in sorted(options.folder.rglob("*.json.gz")):
        if not any(word in path.name for word in ("_T4", "_original")):  # the same results in other formats
            space = Space(path)
            scores = [median_score(search, space, options.runs) for search in (ours, at_random, genetic)]
            status = "pass" if round(scores[0], 3) >= round(max(AIM, *scores[1:]), 3) else "**fail**"
            name, figures = f"{path.parent.name} {path.name.partition('.')[0]}", [f"{score:.3f}" for score in scores]
            print(f"| {name} | {len(space.samples):,} | {' | '.join(figures)} | {status} |", flush=True)


if __name__ == "__main__":
    main()
