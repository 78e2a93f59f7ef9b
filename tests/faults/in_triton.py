"""The transpose in Triton. A tile of one row makes the store strided."""

import torch
import triton
import triton.language as tl


@triton.jit
def transpose(x, out, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tile = tl.load(x + rows * n + columns)
    tl.store(out + columns * n + rows, tile)  # uncoalesced


def run(x, n, ROWS):
    out, columns = torch.empty_like(x), 1024 // ROWS
    transpose[(n // columns, n // ROWS)](x, out, n, ROWS, columns)
    return out
