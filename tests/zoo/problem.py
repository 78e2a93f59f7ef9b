"""out = 2 * x + y."""

import numpy as np


def inputs(rng, n):
    return {"x": rng.standard_normal(n, dtype=np.float32), "y": rng.standard_normal(n, dtype=np.float32)}


def reference(x, y):
    return {"out": 2 * x + y}


def work(n):
    return {"bytes": 12 * n, "flops": 2 * n}
