"""Every row stays in registers, however long: it is split over several programs, each holding one tile.
They publish their maximum and sum, wait for each other, and write. Every element is read once.
"""

import torch
import triton
import triton.language as tl

# A tile's maximum is kept finite, so that a tile of -inf gives exp(-inf) and not exp(-inf + inf).
LOWEST = tl.constexpr(-3.4028234e38)
# A row's programs wait for each other, so all must be running at once. The GPU starts programs in order, and one
# that has a multiprocessor for each tile then cannot deadlock.
MAX_TILES = torch.cuda.get_device_properties().multi_processor_count


@triton.jit
def row_in_registers(x, out, board, columns, tiles, BLOCK_SIZE: tl.constexpr, SLOTS: tl.constexpr):
    row, part = tl.program_id(0) // tiles, tl.program_id(0) % tiles
    lanes = part * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    at = row.to(tl.int64) * columns + lanes
    tile = tl.load(x + at, lanes < columns, -float("inf"))
    peak = tl.maximum(tl.max(tile), LOWEST)
    weights = tl.exp(tile - peak)
    total = tl.sum(weights)
    if SLOTS == 1:
        scale = 1 / total
    else:
        # Both numbers travel in one word, so a word that is not zero is complete. The total's sign bit sees to that.
        word = (peak.to(tl.uint32, bitcast=True).to(tl.int64) << 32) | total.to(tl.uint32, bitcast=True) | (1 << 31)
        tl.atomic_xchg(board + row * SLOTS + part, word, sem="relaxed")
        slots = board + row * SLOTS + tl.minimum(tl.arange(0, SLOTS), tiles - 1)
        words = tl.load(slots, volatile=True)
        while tl.min((words != 0).to(tl.int32)) == 0:
            words = tl.load(slots, volatile=True)
        peaks = (words >> 32).to(tl.int32).to(tl.float32, bitcast=True)
        totals = tl.where(tl.arange(0, SLOTS) < tiles, tl.abs(words.to(tl.int32).to(tl.float32, bitcast=True)), 0.0)
        top = tl.max(peaks)
        scale = tl.exp(peak - top) / tl.sum(totals * tl.exp(peaks - top))
    tl.store(out + at, weights * scale, lanes < columns)


def run(x: torch.Tensor, out: torch.Tensor, rows: int, columns: int, BLOCK_SIZE: int, num_warps: int) -> None:
    tiles = triton.cdiv(columns, BLOCK_SIZE)
    if tiles > min(MAX_TILES, 32):  # one warp reads all of a row's words
        raise ValueError(f"a row of {columns} needs {tiles} tiles; raise BLOCK_SIZE")
    slots = triton.next_power_of_2(tiles)
    board = torch.zeros((rows, slots), dtype=torch.int64, device=x.device) if slots > 1 else None
    row_in_registers[(rows * tiles,)](x, out, board, columns, tiles, BLOCK_SIZE, slots, num_warps=num_warps)
