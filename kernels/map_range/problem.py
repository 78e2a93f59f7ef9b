"""List the entries of many key ranges of a sorted map in one call, each range in order and with both ends included.

Ranges start anywhere, and hold 8 entries on average. Range i is [offsets[i] : offsets[i + 1]] of the keys and values.
The cost is two searches for each range and a copy of its entries. No variant is told the total length in advance.
"""

from typing import Any

from kernels.sorted_map.data import KEY_COUNT, random_batch, random_map, random_words

MEAN_LENGTH = 8


def inputs(rng: Any, xp: Any, entries: int, batch: int) -> dict[str, Any]:
    arrays = random_map(rng, xp, entries)
    lows = random_batch(rng, xp, arrays["map_keys"], batch)
    widths = random_words(rng, xp, batch).astype(xp.int64) % ((2 * MEAN_LENGTH - 1) * KEY_COUNT // entries)
    return arrays | {"lows": lows, "highs": xp.minimum(lows + widths, KEY_COUNT - 1).astype(xp.uint32)}


def reference(xp: Any, map_keys: Any, map_values: Any, lows: Any, highs: Any) -> dict[str, Any]:
    firsts, ends = xp.searchsorted(map_keys, lows, side="left"), xp.searchsorted(map_keys, highs, side="right")
    offsets = xp.concatenate([xp.zeros(1, xp.int64), xp.cumsum(ends - firsts)])
    outputs = xp.arange(int(offsets[-1]))
    owners = xp.searchsorted(offsets, outputs, side="right") - 1
    positions = firsts[owners] + outputs - offsets[owners]
    return {"offsets": offsets, "keys": map_keys[positions], "values": map_values[positions]}


def work(batch: int) -> dict[str, int]:
    return {"items": batch, "bytes": (16 + 16 * MEAN_LENGTH) * batch}
