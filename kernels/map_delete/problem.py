"""Delete a batch of keys from a sorted map of 32-bit keys and values. Half of them are missing, and are passed over.

On a sorted array the cost is a lookup for each key and one pass over all entries, which is the traffic counted here.
Whatever a variant needs before it can answer the next lookup, such as its index, is inside its time.
"""

from typing import Any

from kernels.sorted_map.data import random_batch, random_map


def inputs(rng: Any, xp: Any, entries: int, batch: int) -> dict[str, Any]:
    arrays = random_map(rng, xp, entries)
    return arrays | {"keys": random_batch(rng, xp, arrays["map_keys"], batch)}


def reference(xp: Any, map_keys: Any, map_values: Any, keys: Any) -> dict[str, Any]:
    doomed = xp.sort(keys)
    stays = xp.searchsorted(doomed, map_keys, side="left") == xp.searchsorted(doomed, map_keys, side="right")
    return {"new_keys": map_keys[stays], "new_values": map_values[stays]}


def work(entries: int, batch: int) -> dict[str, int]:
    return {"items": batch, "bytes": 16 * entries}
