"""out = a * x + y. The two taps are equal, and the record repeats n and a, for the kernels that want them so."""

import numpy as np


def inputs(rng, n):
    x, y = rng.standard_normal((2, n), dtype=np.float32)
    record = np.array((n, 2.5), [("n", "i4"), ("a", "f4")])[()]
    return {"a": 2.5, "x": x, "y": y, "taps": np.full(2, rng.random(), np.float32), "record": record}


def reference(a, x, y):
    return {"out": a * x + y}
