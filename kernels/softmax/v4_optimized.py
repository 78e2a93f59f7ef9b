"""Every row stays in registers, however long: it is split over several programs, each holding one tile.
They publish their maximum and sum, wait for each other, and write. Every element is read once.
"""

import torch
import triton
import triton.language as tl

# A tile's maximum is kept finite, so that a tile of -inf gives exp(-inf) and not exp(-inf + inf).
LOWEST = tl.constexpr(-3.4028234e38)
# CUDA does not promise that a row's programs run at once. One that has looked for the others this often, which takes
# about a millisecond, stops waiting and reads the whole row itself.
MAX_LOOKS = 2048
# Each warp looks and decides by itself, so nothing after the first look may be wider than a warp.
WARP = tl.constexpr(32)


@triton.jit
def alone(row, columns):
    top, whole = LOWEST, 0.0
    for start in range(0, columns, WARP):
        lanes = start + tl.arange(0, WARP)
        tile = tl.load(row + lanes, lanes < columns, -float("inf"))
        higher = tl.maximum(top, tl.max(tile))
        top, whole = higher, whole * tl.exp(top - higher) + tl.sum(tl.exp(tile - higher))
    return top, whole


@triton.jit
def row_in_registers(x, out, board, columns, tiles, looks, BLOCK_SIZE: tl.constexpr, SLOTS: tl.constexpr):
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
        seats = tl.arange(0, SLOTS)
        slots = board + row * SLOTS + tl.minimum(seats, tiles - 1)
        words = tl.load(slots, volatile=True)
        while (tl.min((words != 0).to(tl.int32)) == 0) & (looks > 0):
            words, looks = tl.load(slots, volatile=True), looks - 1
        peaks = (words >> 32).to(tl.int32).to(tl.float32, bitcast=True)
        totals = tl.where(seats < tiles, tl.abs(words.to(tl.int32).to(tl.float32, bitcast=True)), 0.0)
        top = tl.max(peaks)
        whole = tl.sum(totals * tl.exp(peaks - top))
        if tl.min((words != 0).to(tl.int32)) == 0:
            top, whole = alone(x + row.to(tl.int64) * columns, columns)
        scale = tl.exp(peak - top) / whole
    tl.store(out + at, weights * scale, lanes < columns)


def run(x: torch.Tensor, out: torch.Tensor, rows: int, columns: int, BLOCK_SIZE: int, num_warps: int) -> None:
    tiles = triton.cdiv(columns, BLOCK_SIZE)
    if tiles > WARP.value:
        raise ValueError(f"a row of {columns} needs {tiles} tiles; raise BLOCK_SIZE")
    slots = triton.next_power_of_2(tiles)
    board = torch.zeros((rows, slots), dtype=torch.int64, device=x.device) if slots > 1 else None
    row_in_registers[(rows * tiles,)](x, out, board, columns, tiles, MAX_LOOKS, BLOCK_SIZE, slots, num_warps=num_warps)
