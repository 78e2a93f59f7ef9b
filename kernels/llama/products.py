"""Some rows of a weight times a few tokens, with the norm before it folded in."""

import triton
import triton.language as tl
from kernels.llama.overlap import prefetch, wait_for_inputs

# A weight has too few rows to give each warp its own, so the warps divide the columns.
WARPS = tl.constexpr(4)
# The rows of a tensor core's tile. Fewer rows serve one token only, with plain multiplications.
TENSOR_ROWS = tl.constexpr(16)


@triton.jit
def products(
    x, residual, norm, eps, weights, rows, batch,
    WIDTH: tl.constexpr, BATCH: tl.constexpr, DEPTH: tl.constexpr, AHEAD: tl.constexpr,
):  # fmt: skip
    """Returns tokens × rows. `residual` is added to `x` first, and `norm` weights an RMSNorm; either may be None.

    The norm's divisor is the same for a whole token, so it is applied to the sums, and `x` is read only once.
    A warp loads DEPTH columns at a time. With AHEAD, so many columns are fetched while the kernel before still runs.
    """
    ROWS: tl.constexpr = rows.shape[0]
    tl.static_assert(WIDTH // (WARPS * DEPTH) * WARPS * DEPTH == WIDTH and (ROWS >= TENSOR_ROWS or BATCH == 1))
    columns = tl.arange(0, WARPS)[:, None, None] * DEPTH + tl.arange(0, DEPTH)[None, None, :]
    if WARPS * DEPTH == WIDTH:  # all of its weights fit into a block's registers
        tile = tl.load(weights + rows[None, :, None] * WIDTH + columns)
    elif AHEAD:
        prefetch(weights + rows * WIDTH, min(AHEAD, WIDTH))
    wait_for_inputs(AHEAD > 0)
    tokens = tl.arange(0, BATCH)[None, :, None]
    sums = tl.zeros([WARPS, ROWS, BATCH if ROWS >= TENSOR_ROWS else DEPTH], tl.float32)
    squares = tl.zeros([WARPS, BATCH, DEPTH], tl.float32)
    for start in range(0, WIDTH, WARPS * DEPTH):
        if WARPS * DEPTH < WIDTH:
            tile = tl.load(weights + rows[None, :, None] * WIDTH + start + columns)
        at = tokens * WIDTH + start + columns
        part = tl.load(x + at, tokens < batch, 0.0)
        if residual is not None:
            part += tl.load(residual + at, tokens < batch, 0.0)
        if norm is not None:
            squares += part.to(tl.float32) * part.to(tl.float32)
            part *= tl.load(norm + start + columns)
        if ROWS >= TENSOR_ROWS:
            sums = tl.dot(tile, tl.trans(part, 0, 2, 1), sums)
        else:
            sums += tile.to(tl.float32) * part.to(tl.float32)
    result = tl.trans(tl.sum(sums, 0)) if ROWS >= TENSOR_ROWS else tl.sum(tl.sum(sums, 2), 0)[None, :]
    if norm is not None:
        result *= tl.rsqrt(tl.sum(tl.sum(squares, 2), 0) / WIDTH + eps)[:, None]
    return result


@triton.jit
def paired_products(
    x, residual, norm, eps, weights, first, apart, batch,
    WIDTH: tl.constexpr, BATCH: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr, AHEAD: tl.constexpr,
):  # fmt: skip
    """Those of half the rows from `first` on, and those of the rows that lie `apart` from them."""
    rows = first + tl.arange(0, ROWS) // 2 + tl.arange(0, ROWS) % 2 * apart
    both = products(x, residual, norm, eps, weights, rows, batch, WIDTH, BATCH, DEPTH, AHEAD)
    return tl.split(tl.reshape(both, [BATCH, ROWS // 2, 2]))
