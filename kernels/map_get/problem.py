"""Look a batch of keys up in a sorted map of 32-bit keys and values. Half of them are missing, and give found = false.

A search takes log(entries) steps for each key, at addresses that nothing can predict. Traffic counts only the bytes
that are asked for, so the roofline share is low for every variant: memory moves 32 bytes or more to deliver 4.
"""

from typing import Any

from kernels.sorted_map.data import random_batch, random_map


def inputs(rng: Any, xp: Any, entries: int, batch: int) -> dict[str, Any]:
    arrays = random_map(rng, xp, entries)
    return arrays | {"keys": random_batch(rng, xp, arrays["map_keys"], batch)}


def reference(xp: Any, map_keys: Any, map_values: Any, keys: Any) -> dict[str, Any]:
    positions = xp.maximum(xp.searchsorted(map_keys, keys, side="right") - 1, 0)
    found = map_keys[positions] == keys
    return {"values": map_values[positions] * found, "found": found}


def work(batch: int) -> dict[str, int]:
    return {"items": batch, "bytes": 15 * batch}
