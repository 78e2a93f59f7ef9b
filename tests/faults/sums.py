"""The sum of each row."""


def inputs(rng, xp, rows, columns):
    return {"x": rng.random((rows, columns), dtype=xp.float32)}


def reference(xp, x):
    return {"out": x.sum(1, dtype=xp.float64).astype(xp.float32)}


def work(rows, columns):
    return {"bytes": 4 * rows * (columns + 1)}
