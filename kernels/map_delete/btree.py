"""A B+ tree from the BTrees package. The tree is C, but it is called from Python, once for each key."""

from types import SimpleNamespace

import numpy as np
from kernels.sorted_map.in_btree import collect as collect
from kernels.sorted_map.in_btree import reset as reset
from kernels.sorted_map.in_btree import setup as setup


def run(state: SimpleNamespace, keys: np.ndarray) -> None:
    pop = state.tree.pop
    for key in keys.tolist():
        pop(key, None)
