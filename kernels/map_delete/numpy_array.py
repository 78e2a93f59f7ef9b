"""A sorted NumPy array: searchsorted, then a mask."""

import numpy as np


def run(map_keys: np.ndarray, map_values: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    positions = np.minimum(map_keys.searchsorted(keys), len(map_keys) - 1)
    stays = np.ones(len(map_keys), bool)
    stays[positions[map_keys[positions] == keys]] = False
    return map_keys[stays], map_values[stays]
