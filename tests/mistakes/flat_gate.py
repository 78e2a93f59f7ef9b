"""On its own inputs the output hardly feels a rounding to 16 bits, which large inputs then magnify."""

import numpy as np

SIZE = {"rows": 4099}


def inputs(rng, rows):
    return {"x": rng.standard_normal((rows, 16), dtype=np.float32) / 16}


def reference(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return 0.125 + e / e.sum(1, keepdims=True)


def right_through_half(x):
    return reference(x.astype(np.float16).astype(np.float32))


def fragile_clamps(x):
    return reference(x.clip(-8, 8))
