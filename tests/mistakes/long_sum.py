import numpy as np

SIZE = {"n": 1000003}


def inputs(rng, n):
    return {"x": rng.random(n, dtype=np.float32)}


def reference(x):
    return {"total": np.float32(x.sum(dtype=np.float64)), "top": x.max()}


def right_pairwise(x):
    return x.sum(), x.max()


def right_by_lanes(x):
    return np.pad(x, (0, -x.size % 1024)).reshape(-1, 1024).sum(0).sum(), -(-x).min()


def fragile_drops_the_tail(x):
    """a large value at its last place"""
    return x[: x.size // 4 * 4].sum(), x.max()


def fragile_drops_the_first(x):
    """a large value at its first place"""
    return x[1:].sum(), x.max()


def fragile_maximum_misses_the_last(x):
    return x.sum(), x[:-1].max()


def fragile_maximum_starts_at_zero(x):
    return x.sum(), x.max(initial=0)
