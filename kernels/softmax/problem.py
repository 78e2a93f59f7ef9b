"""Row-wise softmax in float32: out[r, :] = exp(x[r, :] - max) / sum(exp(x[r, :] - max)), against a float64 reference.

Time grows with rows × columns. The least traffic is one read and one write of every element, and the five operations
on each are far too few to matter, so what separates the variants is how often they read a row.

The timed sizes hold ordinary logits, because denormal results send torch down a slow path that real inputs rarely take.
At the sizes that are only checked, which have fewer than 100 rows, one row in four has logits around 10,000, one has a
third of them masked with -inf at random, and one has its first half masked, so that whole tiles hold nothing but -inf.
"""

from typing import Any


def inputs(rng: Any, xp: Any, rows: int, columns: int) -> dict[str, Any]:
    x = rng.standard_normal((rows, columns), dtype=xp.float32)
    if rows < 100:
        x[0::4] = 30 * x[0::4] + 10_000
        maskable = x[1::4, :-1]  # a row always keeps one logit
        maskable[...] = xp.where(rng.random(maskable.shape, dtype=xp.float32) < 1 / 3, -xp.inf, maskable)
        x[2::4, : columns // 2] = -xp.inf
    return {"x": x}


def reference(xp: Any, x: Any) -> dict[str, Any]:
    weights = xp.exp(x.astype(xp.float64) - x.max(axis=1, keepdims=True))
    return {"out": weights / weights.sum(axis=1, keepdims=True)}


def outputs() -> dict[str, Any]:
    return {"out": {"dtype": "float32"}}


def work(rows: int, columns: int) -> dict[str, int]:
    return {"bytes": 8 * rows * columns, "flops": 5 * rows * columns}
