"""Each element goes through some steps of one of four recurrences, which its index chooses."""


def inputs(rng, xp, n):
    return {"x": rng.random(n, dtype=xp.float32)}


def reference(xp, x, steps):
    value = x.astype(xp.float64).reshape(-1, 4)
    factors, terms = xp.asarray([0.999, -0.998, 0.997, -0.996]), xp.asarray([0.001, 0.002, 0.003, 0.004])
    for _ in range(steps):
        value = value * factors + terms
    return {"out": value.ravel().astype(xp.float32)}


def work(n, steps):
    return {"bytes": 8 * n, "flops": 2 * n * steps}
