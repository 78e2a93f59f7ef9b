"""How often each of 256 values occurs."""


def inputs(rng, xp, n):
    return {"x": rng.integers(0, 256, n, dtype=xp.int32)}


def reference(xp, x):
    return {"out": xp.bincount(x, minlength=256).astype(xp.int32)}


def work(n):
    return {"bytes": 4 * n}
