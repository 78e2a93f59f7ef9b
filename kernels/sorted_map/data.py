"""Maps and batches for the four studies, from NumPy or CuPy."""

from typing import Any

KEY_COUNT = 2**32


def random_words(rng: Any, xp: Any, count: int) -> Any:
    high, low = (rng.integers(0, 2**16, count, dtype=xp.uint32) for _ in range(2))
    return high << 16 | low


def random_map(rng: Any, xp: Any, entries: int) -> dict[str, Any]:
    """Ascending keys over the whole range, with 0 and the largest among them."""
    stride = min(KEY_COUNT // entries, KEY_COUNT - 1)
    keys = xp.arange(entries, dtype=xp.uint32) * xp.uint32(stride) + random_words(rng, xp, entries) % xp.uint32(stride)
    keys[0], keys[-1] = 0, KEY_COUNT - 1
    return {"map_keys": keys, "map_values": random_words(rng, xp, entries)}


def random_batch(rng: Any, xp: Any, map_keys: Any, batch: int) -> Any:
    """In no order. Every second key is in the map, and the others are random; both extremes and a repeat are there."""
    keys = random_words(rng, xp, batch)
    keys[::2] = map_keys[keys[::2] % xp.uint32(map_keys.size)]
    if batch > 4:
        keys[0], keys[2], keys[-1] = 0, KEY_COUNT - 1, keys[1]
    return keys
