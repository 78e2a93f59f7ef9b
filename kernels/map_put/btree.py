"""A B+ tree from the BTrees package. The tree is C, but it is called from Python, with the batch as a list of pairs."""

from types import SimpleNamespace

import numpy as np
from kernels.sorted_map.in_btree import collect as collect
from kernels.sorted_map.in_btree import reset as reset
from kernels.sorted_map.in_btree import setup as setup


def run(state: SimpleNamespace, keys: np.ndarray, values: np.ndarray) -> None:
    state.tree.update(list(zip(keys.tolist(), values.tolist(), strict=True)))
