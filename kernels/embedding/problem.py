"""Embedding lookup: out[t, :] = table[indices[t], :], in float32.

There is no arithmetic, and time grows with tokens × dim. Traffic is counted as one read and one write of every output
element, so a kernel that serves repeated rows from L2 can pass the copy bandwidth.

The CUDA kernels here write zeros for an index outside the table, and never read outside it.
"""

from typing import Any


def inputs(rng: Any, xp: Any, tokens: int, vocab: int, dim: int) -> dict[str, Any]:
    indices = rng.integers(0, vocab, tokens, dtype=xp.int32)
    if tokens > 1:
        indices[0], indices[-1] = vocab - 1, 0
    return {"indices": indices, "table": rng.standard_normal((vocab, dim), dtype=xp.float32)}


def reference(xp: Any, indices: Any, table: Any) -> dict[str, Any]:
    return {"out": xp.take(table, indices, axis=0)}


def work(tokens: int, dim: int) -> dict[str, int]:
    return {"bytes": 8 * tokens * dim + 4 * tokens, "items": tokens}
