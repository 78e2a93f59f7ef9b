"""C = A·Bᵀ in bfloat16, with sums in float32. A is m × k and B is n × k, as a linear layer holds them.

m may be anything. n and k are multiples of 8, so that rows begin on 16 bytes, as the copy engines need.
"""

import torch


def inputs(m: int, n: int, k: int) -> dict[str, torch.Tensor]:
    return {"a": torch.randn(m, k).bfloat16(), "b": torch.randn(n, k).bfloat16()}


def reference(a: torch.Tensor, b: torch.Tensor) -> dict[str, torch.Tensor]:
    return {"c": (a.float() @ b.float().T).bfloat16()}


def work(m: int, n: int, k: int) -> dict[str, int | str]:
    return {"flops": 2 * m * n * k, "bytes": 2 * (m * k + n * k + m * n), "precision": "bfloat16"}
