"""A sorted NumPy array: numpy.insert makes room for the fresh keys, and then all values are written."""

import numpy as np


def run(
    map_keys: np.ndarray, map_values: np.ndarray, keys: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    unique, last = np.unique(keys[::-1], return_index=True)
    positions = map_keys.searchsorted(unique)
    fresh = map_keys[np.minimum(positions, len(map_keys) - 1)] != unique
    new_keys, new_values = (
        np.insert(map_keys, positions[fresh], unique[fresh]),
        np.insert(map_values, positions[fresh], 0),
    )
    new_values[positions + np.cumsum(fresh) - fresh] = values[::-1][last]
    return new_keys, new_values
