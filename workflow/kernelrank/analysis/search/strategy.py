"""The next points to measure: at first at random, then those that a model of the times so far expects most of."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from kernelrank.analysis.search.model import Floats, Model, Points
from kernelrank.formats.measurements import Value

# Points are compiled side by side, so they are chosen this many at a time.
BATCH = 8
RANDOM_POINTS = 16
# The model sees the best and a sample of the rest, since its cost grows with the cube of their number.
MAX_MODELLED = 300
# Candidates are the neighbours of so many of the best points, and so many others.
LEADERS, SAMPLED = 8, 3000


def choose(
    choices: Sequence[Sequence[Value]], allowed: Points, tried: Points, times: Floats, count: int, seed: int
) -> Points:
    """Up to `count` of `allowed` that are not in `tried`. A failure's time is infinite, and an unknown one NaN."""
    rng, shape = np.random.default_rng([seed, len(tried)]), [len(values) for values in choices]
    fresh = allowed[
        ~np.isin(np.ravel_multi_index(tuple(allowed.T), shape), np.ravel_multi_index(tuple(tried.T), shape))
    ]
    tried, times = tried[~np.isnan(times)], times[~np.isnan(times)]
    if len(tried) < RANDOM_POINTS or len(fresh) <= count or np.isfinite(times).sum() < 2:
        return fresh[rng.choice(len(fresh), min(count, len(fresh)), replace=False)]
    order = np.argsort(times, kind="stable")
    kept = np.append(order[: MAX_MODELLED // 2], rng.permutation(order[MAX_MODELLED // 2 :])[: MAX_MODELLED // 2])
    model = Model(choices, tried[kept], times.min() / times[kept])  # by speed, so that slow points all look alike
    near = np.any([(fresh != leader).sum(axis=1) == 1 for leader in tried[order[:LEADERS]]], axis=0)
    near[rng.choice(len(fresh), min(SAMPLED, len(fresh)), replace=False)] = True
    return _most_promising(model, fresh[near], count)


def _most_promising(model: Model, candidates: Points, count: int) -> Points:
    """By expected improvement. Each choice counts as measured, so that the next goes elsewhere."""
    scores, known = model.predict(candidates)
    chosen: list[int] = []
    while len(chosen) < count:
        variance = np.maximum(1 - (known**2).sum(axis=0), 1e-9)
        spread = model.scale * np.sqrt(variance)
        lead = (scores - model.best) / spread
        gain = spread * (lead * special.ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        shared = model.likeness(candidates[[best]], candidates)[0] - known[:, best] @ known
        known = np.vstack([known, shared / np.sqrt(variance[best] + model.noise)])
    return candidates[chosen]
