"""A sorted NumPy array: searchsorted for both ends, and numpy.repeat for the positions."""

import numpy as np


def run(map_keys: np.ndarray, map_values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, ...]:
    firsts = map_keys.searchsorted(lows)
    lengths = map_keys.searchsorted(highs, "right") - firsts
    offsets = np.concatenate([[0], lengths.cumsum()])
    positions = np.repeat(firsts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return offsets, map_keys[positions], map_values[positions]
