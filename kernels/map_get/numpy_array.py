"""A sorted NumPy array and searchsorted."""

import numpy as np


def run(map_keys: np.ndarray, map_values: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    positions = np.minimum(map_keys.searchsorted(keys), len(map_keys) - 1)
    found = map_keys[positions] == keys
    return map_values[positions] * found, found
