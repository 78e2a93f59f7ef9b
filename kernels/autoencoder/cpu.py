"""NumPy on the CPU: each convolution is one matrix product with the image's unfolded patches."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from kernels.autoencoder.network import LAYERS, LEARNING_RATE, MAX_NORM, results, split
from numpy.lib.stride_tricks import sliding_window_view


def _patches(x: np.ndarray) -> np.ndarray:
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return sliding_window_view(padded, (3, 3), (1, 2)).transpose(0, 1, 2, 4, 5, 3).reshape(-1, 9 * x.shape[3])


def _corners(x: np.ndarray) -> list[np.ndarray]:
    return [x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]


def setup(parameters: np.ndarray) -> SimpleNamespace:
    return SimpleNamespace(parameters=parameters.copy(), gradient=np.empty_like(parameters))


def reset(state: SimpleNamespace, parameters: np.ndarray) -> None:
    state.parameters[:], state.gradient[:] = parameters, np.nan


def run(state: SimpleNamespace, images: np.ndarray) -> None:
    target = x = images.transpose(0, 2, 3, 1)
    tape = []
    for layer, (weights, bias) in zip(LAYERS, split(state.parameters), strict=True):
        patches = _patches(x)
        y = (patches @ weights.transpose(2, 3, 1, 0).reshape(-1, layer.outputs) + bias).reshape(*x.shape[:3], -1)
        x = y = y.clip(min=0) if layer.then else y
        if layer.then:
            x = np.max(_corners(y), axis=0) if layer.then == "pool" else y.repeat(2, 1).repeat(2, 2)
        tape.append((layer, weights, patches, y))
    state.loss, delta = np.mean((x - target) ** 2), (x - target) * np.float32(2 / x.size)
    for (layer, weights, patches, y), (of_weights, of_bias) in zip(
        tape[::-1], split(state.gradient)[::-1], strict=True
    ):
        if layer.then == "pool":
            chosen, pooled, delta = np.argmax(_corners(y), axis=0), delta, np.empty_like(y)
            for index, corner in enumerate(_corners(delta)):
                corner[...] = pooled * (chosen == index)
        elif layer.then:
            delta = np.sum(_corners(delta), axis=0)
        delta = delta * (y > 0) if layer.then else delta
        rows = delta.reshape(-1, layer.outputs)
        of_bias[:] = rows.sum(axis=0)
        of_weights[:] = (rows.T @ patches).reshape(layer.outputs, 3, 3, -1).transpose(0, 3, 1, 2)
        if layer is not LAYERS[0]:
            flipped = weights[:, :, ::-1, ::-1].transpose(2, 3, 0, 1).reshape(-1, layer.inputs)
            delta = (_patches(delta) @ flipped).reshape(*delta.shape[:3], -1)
    state.parameters -= LEARNING_RATE * min(1.0, MAX_NORM / float(np.linalg.norm(state.gradient))) * state.gradient


def collect(state: SimpleNamespace, parameters: np.ndarray) -> dict[str, Any]:
    return results(state.loss, state.gradient, state.parameters - parameters)
