"""NumPy with no temporary: both steps write straight into the output."""

import numpy as np


def run(a: float, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    np.multiply(x, a, out=out)
    out += y
