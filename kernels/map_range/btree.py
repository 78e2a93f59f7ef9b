"""A B+ tree from the BTrees package. The tree is C, but it is called from Python, twice for each range."""

from types import SimpleNamespace

import numpy as np
from kernels.sorted_map.in_btree import setup as setup


def run(state: SimpleNamespace, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets, keys, values = [0], list[int](), list[int]()
    for low, high in zip(lows.tolist(), highs.tolist(), strict=True):
        keys += state.tree.iterkeys(low, high)
        values += state.tree.itervalues(low, high)
        offsets.append(len(keys))
    return np.array(offsets, np.int64), np.array(keys, np.uint32), np.array(values, np.uint32)
