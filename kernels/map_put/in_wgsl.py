"""A merge in WGSL: sort the batch, count its fresh keys, and move every pair straight to its place."""

import functools
from typing import Any

from kernelrank import wgsl

MOST_THREADS = 2**23


def setup(batch: int) -> list[Any]:
    return [wgsl.zeros(batch, "uint32") for _ in range(6)]


def run(
    state: list[Any], map_keys: Any, map_values: Any, keys: Any, values: Any, new_keys: Any, new_values: Any,
    entries: int, batch: int,
) -> None:  # fmt: skip
    step = functools.partial(wgsl.dispatch, "merge.wgsl", threads=batch, entries=entries, batch=batch, width=0)
    widths = [2**power for power in range((batch - 1).bit_length())]
    (counts, spare), pairs = state[:2], (state[2:4], state[4:])
    for number, width in enumerate(widths):
        joined = pairs[number % 2]
        step("join_runs", keys=keys, values=values, new_keys=joined[0], new_values=joined[1], width=width)
        keys, values = joined
    step("mark_fresh", map_keys=map_keys, keys=keys, new_counts=counts)
    for width in widths:
        step("add_up", counts=counts, new_counts=spare, width=width)
        counts, spare = spare, counts
    given = {"map_keys": map_keys, "map_values": map_values, "keys": keys, "values": values, "counts": counts}
    step("merge", threads=min(entries + batch, MOST_THREADS), new_keys=new_keys, new_values=new_values, **given)
