"""The transpose of a square matrix whose side is a multiple of 32."""


def inputs(rng, xp, n):
    return {"x": rng.standard_normal((n, n), dtype=xp.float32)}


def reference(xp, x):
    return {"out": xp.ascontiguousarray(x.T)}


def work(n):
    return {"bytes": 8 * n * n}
