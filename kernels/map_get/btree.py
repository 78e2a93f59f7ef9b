"""A B+ tree from the BTrees package. The tree is C, but it is called from Python, once for each key."""

from types import SimpleNamespace

import numpy as np
from kernels.sorted_map.in_btree import setup as setup


def run(state: SimpleNamespace, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    get = state.tree.get
    answers = np.array([get(key, -1) for key in keys.tolist()])
    return answers.clip(min=0).astype(np.uint32), answers >= 0
