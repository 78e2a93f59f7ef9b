"""A Gaussian process over a space's points. A point is a row that holds, for each param, the index of its value."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize

from kernelrank.formats.measurements import Value

Points = NDArray[np.int64]
Floats = NDArray[np.float64]
# The weights' logarithms are drawn towards that of this value, this loosely. Few points then give a mild model.
USUAL_WEIGHT, PRIOR_WIDTH = 0.1, 1.5
USUAL_NOISE = 0.01
FIT_STEPS = 25


def _distances(values: Sequence[Value]) -> list[Floats]:
    """Ways in which two values differ: at all, in size, and in how round they are, which a GPU cares about."""
    tables = [1 - np.eye(len(values))]
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) == len(values) > 2:
        scales = [np.log(numbers) if min(numbers) > 0 else np.array(numbers, float)]
        if all(isinstance(value, int) and value > 0 for value in numbers):
            scales.append(np.log([int(value) // (int(value) & -int(value)) for value in numbers]))
        tables += [np.abs(each[:, None] - each) / np.ptp(each) for each in scales if np.ptp(each)]
    return tables if len(values) > 1 else []


class Model:
    """Two points are alike by exp(-Σ weight × distance). The weights are fitted, so it learns which params matter."""

    def __init__(self, choices: Sequence[Sequence[Value]], points: Points, scores: Floats) -> None:
        self._tables = [(param, table) for param, values in enumerate(choices) for table in _distances(values)]
        self._points, self._scores = points, (scores - scores.mean()) / (scores.std() or 1)
        self._usual = np.log([*[USUAL_WEIGHT] * len(self._tables), USUAL_NOISE])
        self._among = np.array([table[np.ix_(points[:, j], points[:, j])] for j, table in self._tables])
        bounds = [(each - 5, each + 4) for each in self._usual]
        fit = optimize.minimize(self._loss, self._usual, jac=True, bounds=bounds, options={"maxiter": FIT_STEPS})
        self._weights, self.noise = np.exp(fit.x[:-1]), float(np.exp(fit.x[-1]))
        self._factor = linalg.cholesky(self.likeness(points, points) + self.noise * np.eye(len(points)), lower=True)
        self._whitened = linalg.solve_triangular(self._factor, self._scores, lower=True)
        self.scale = float(np.sqrt(np.mean(self._whitened**2))) or 1.0
        self.best = float(self._scores.max())

    def _loss(self, logs: Floats) -> tuple[float, Floats]:
        """The negative log posterior, with the overall scale at its best, and its gradient."""
        weights, count = np.exp(logs), len(self._scores)
        alike = np.exp(-np.tensordot(weights[:-1], self._among, 1))
        factor = linalg.cho_factor(alike + weights[-1] * np.eye(count), lower=True)
        inverse = linalg.cho_solve(factor, np.eye(count))
        pull = inverse @ self._scores
        variance = max(float(self._scores @ pull) / count, 1e-12)
        slope = (inverse - np.outer(pull, pull) / variance) / 2
        gradient = np.append(-np.tensordot(self._among, slope * alike, 2), np.trace(slope)) * weights
        stray = (logs - self._usual) / PRIOR_WIDTH
        loss = count * np.log(variance) / 2 + np.log(np.diag(factor[0])).sum() + stray @ stray / 2
        return float(loss), gradient + stray / PRIOR_WIDTH

    def likeness(self, first: Points, second: Points) -> Floats:
        distance = np.zeros((len(first), len(second)))
        for param in {param for param, _ in self._tables}:
            pairs = zip(self._weights, self._tables, strict=True)
            table = np.sum([weight * table for weight, (j, table) in pairs if j == param], axis=0)
            distance += table[first[:, param]][:, second[:, param]]
        return np.exp(-distance)

    def predict(self, candidates: Points) -> tuple[Floats, Floats]:
        """Their scores, and a matrix whose columns' products are what the measured points explain of their likeness."""
        known = linalg.solve_triangular(self._factor, self.likeness(self._points, candidates), lower=True)
        return known.T @ self._whitened, known
