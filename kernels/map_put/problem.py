"""Put a batch of pairs into a sorted map of 32-bit keys and values. The last write wins, also within the batch.

Half of the keys are in the map already. On a sorted array the cost is a sort of the batch and one pass over all
entries, which is the traffic counted here; a tree's cost grows only with the batch. Whatever a variant needs before it
can answer the next lookup, such as its index, is inside its time.
"""

from typing import Any

from kernels.sorted_map.data import random_batch, random_map, random_words


def inputs(rng: Any, xp: Any, entries: int, batch: int) -> dict[str, Any]:
    arrays = random_map(rng, xp, entries)
    return arrays | {"keys": random_batch(rng, xp, arrays["map_keys"], batch), "values": random_words(rng, xp, batch)}


def reference(xp: Any, map_keys: Any, map_values: Any, keys: Any, values: Any) -> dict[str, Any]:
    all_keys, all_values = xp.concatenate([map_keys, keys]), xp.concatenate([map_values, values])
    order = xp.argsort(all_keys, kind="stable")
    last = xp.ones(order.size, bool)
    last[:-1] = all_keys[order[1:]] != all_keys[order[:-1]]
    return {"new_keys": all_keys[order[last]], "new_values": all_values[order[last]]}


def work(entries: int, batch: int) -> dict[str, int]:
    return {"items": batch, "bytes": 16 * entries + 12 * batch}
