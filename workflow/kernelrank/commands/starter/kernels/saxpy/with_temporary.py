"""NumPy as it is usually written: the result goes through a temporary array."""

import numpy as np


def run(a: float, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    out[:] = a * x + y
