"""Variants that rely on what the problem has built into its inputs."""

import numpy as np

SIZE = {"n": 67}


def inputs(rng, n):
    a, p = rng.standard_normal((n, n)), rng.random((3, n))
    return {
        "edges": np.sort(rng.standard_normal(n)),
        "definite": a @ a.T + n * np.eye(n),
        "lower": np.tril(a),
        "p": p / p.sum(1, keepdims=True),
        "causal": np.tri(n, dtype=bool),
        "cosine": np.cos(np.arange(n)),
        "labels": rng.integers(0, 5, n).astype(float),
    }


def reference(edges, definite, lower, p, causal, cosine, labels):
    outputs = (edges < 0.1).sum(), definite.sum(0), lower.sum(1), p.cumsum(1), (causal * definite).sum(1)
    return *outputs, cosine * edges, labels.sum()


def right_relies_on_it(edges, definite, lower, p, labels, n):
    outputs = np.searchsorted(edges, 0.1), definite.sum(1), np.tril(lower).sum(1), np.minimum(p.cumsum(1), 1)
    total = (np.bincount(labels.astype(int), minlength=5) * np.arange(5.0)).sum()
    return *outputs, np.tril(definite).sum(1), np.cos(np.arange(n)) * edges, total
