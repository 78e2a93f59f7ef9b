import numpy as np

SIZE = {"rows": 67}


def inputs(rng, rows):
    return {"x": rng.standard_normal((rows, 257), dtype=np.float32)}


def reference(x):
    return {"index": x.argmax(1), "value": x.max(1)}


def right_takes_the_last_of_a_tie(x):
    return x.shape[1] - 1 - x[:, ::-1].argmax(1), x.max(1)


def right_by_sorting(x):
    return x.argsort(1)[:, -1].copy(), np.sort(x)[:, -1].copy()


def fragile_compares_bits(x):
    """x far below zero"""
    index = x.view(np.int32).argmax(1)
    return index, x[np.arange(len(x)), index]


def fragile_starts_at_minus_100(x):
    return np.maximum(x, -100).argmax(1), np.maximum(x, -100).max(1)
