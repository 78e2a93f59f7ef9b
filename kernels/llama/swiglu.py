"""The gate and the up projection in one kernel, with SwiGLU as its epilogue. The weights stream past tensor cores."""

import triton
import triton.language as tl
from kernels.llama.overlap import wait_for_inputs
from torch import Tensor
from torch.nn import functional

# The fewest columns that a tensor core takes.
LEAST_BATCH = 16


@triton.jit
def swiglu(
    x, weights, out, batch, HIDDEN: tl.constexpr, WIDE: tl.constexpr,
    BATCH: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    wait_for_inputs(OVERLAP)
    rows, tokens = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BATCH)[None, :]
    gate, up = tl.zeros([ROWS, BATCH], tl.float32), tl.zeros([ROWS, BATCH], tl.float32)
    for start in range(0, HIDDEN, DEPTH):
        depth = start + tl.arange(0, DEPTH)
        part = tl.load(x + tokens * HIDDEN + depth[:, None], tokens < batch, 0.0)
        gate = tl.dot(tl.load(weights + rows * HIDDEN + depth[None, :]), part, gate)
        up = tl.dot(tl.load(weights + (WIDE + rows) * HIDDEN + depth[None, :]), part, up)
    tl.store(out + tokens * WIDE + rows, gate * tl.sigmoid(gate) * up, tokens < batch)


def run(
    x: Tensor, gate_up_weight: Tensor, down_weight: Tensor, ROWS: int, STAGES: int, OVERLAP: bool = False
) -> Tensor:
    (batch, hidden), wide = x.shape, down_weight.shape[1]
    out, padded = x.new_empty(batch, wide), max(triton.next_power_of_2(batch), LEAST_BATCH)
    launch = {"num_stages": STAGES, "launch_pdl": OVERLAP}
    swiglu[(wide // ROWS,)](x, gate_up_weight, out, batch, hidden, wide, padded, ROWS, 128, OVERLAP, **launch)
    return functional.linear(out, down_weight)
