"""The untimed hooks of the B+ tree variants."""

from types import SimpleNamespace

import numpy as np
from BTrees.UUBTree import UUBTree


def setup(map_keys: np.ndarray, map_values: np.ndarray) -> SimpleNamespace:
    tree = UUBTree()
    tree.update(list(zip(map_keys.tolist(), map_values.tolist(), strict=True)))
    return SimpleNamespace(tree=tree)


def reset(state: SimpleNamespace, map_keys: np.ndarray, map_values: np.ndarray, keys: np.ndarray) -> None:
    """Undo what a put or a delete of `keys` did, which is far quicker than building the tree again."""
    positions = np.searchsorted(map_keys, keys).clip(max=len(map_keys) - 1)
    for key, nearest, value in zip(
        keys.tolist(), map_keys[positions].tolist(), map_values[positions].tolist(), strict=True
    ):
        if key == nearest:
            state.tree[key] = value
        else:
            state.tree.pop(key, None)


def collect(state: SimpleNamespace) -> tuple[np.ndarray, np.ndarray]:
    return np.fromiter(state.tree.iterkeys(), np.uint32), np.fromiter(state.tree.itervalues(), np.uint32)
