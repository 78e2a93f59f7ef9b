"""The product of two square float16 matrices, summed in float32."""


def inputs(rng, xp, n):
    return {name: rng.standard_normal((n, n), dtype=xp.float32).astype(xp.float16) for name in "ab"}


def reference(xp, a, b):
    return {"out": (a.astype(xp.float64) @ b.astype(xp.float64)).astype(xp.float32)}


def work(n):
    return {"bytes": 8 * n * n, "flops": 2 * n**3, "precision": "float16"}
