"""One training step of a convolutional autoencoder on 3×32×32 images, in float32, with the batch starting on the host.

Five 3×3 convolutions, 751,875 parameters: conv 256, ReLU, max-pool; conv 128, ReLU, max-pool; conv 128, ReLU, nearest
upsample; conv 256, ReLU, upsample; conv 3. The loss is the mean squared error. SGD at a rate of 0.001 follows the
gradient, clipped to a norm of 1.

The loss and every layer's gradient are checked against float64. An activation within rounding of zero, or of its
neighbour in a pool, can send a term of a gradient another way, which is why the study states its own tolerance.

The arithmetic counted is that of the convolutions as defined, about 1 GFLOP an image. A variant may need less.
"""

from collections.abc import Iterator
from typing import Any

from kernels.autoencoder.network import LAYERS, LEARNING_RATE, MAX_NORM, PARAMETERS, results, split


def inputs(rng: Any, xp: Any, batch: int) -> dict[str, Any]:
    parameters = rng.standard_normal(PARAMETERS, dtype=xp.float32)
    for layer, (weights, bias) in zip(LAYERS, split(parameters), strict=True):
        weights *= (2 / (9 * layer.inputs)) ** 0.5
        bias *= 0.05
    return {"images": rng.random((batch, 3, 32, 32), dtype=xp.float32), "parameters": parameters}


def _windows(padded: Any) -> Iterator[tuple[int, int, Any]]:
    side = padded.shape[1] - 2
    return (
        (row, column, padded[:, row : row + side, column : column + side]) for row in range(3) for column in range(3)
    )


def _quads(x: Any) -> Any:
    count, side, _, channels = x.shape
    return x.reshape(count, side // 2, 2, side // 2, 2, channels)


def _doubled(x: Any) -> Any:
    return x.repeat(2, axis=1).repeat(2, axis=2)


def reference(xp: Any, images: Any, parameters: Any) -> dict[str, Any]:
    layers, gradient = split(parameters.astype(xp.float64)), xp.zeros(PARAMETERS)
    target = x = images.astype(xp.float64).transpose(0, 2, 3, 1)
    saved = []
    for layer, (weights, bias) in zip(LAYERS, layers, strict=True):
        padded = xp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        z = bias + sum(xp.tensordot(window, weights[:, :, r, c].T, 1) for r, c, window in _windows(padded))
        x = xp.maximum(z, 0) if layer.then else z
        x = _quads(x).max(axis=(2, 4)) if layer.then == "pool" else _doubled(x) if layer.then else x
        saved.append((padded, z, x))
    loss, delta = xp.square(x - target).mean(), 2 * (x - target) / x.size
    for layer, (weights, _), (of_weights, of_bias), (padded, z, x) in reversed(
        [*zip(LAYERS, layers, split(gradient), saved, strict=True)]
    ):
        if layer.then:
            delta = _doubled(delta) * (z == _doubled(x)) if layer.then == "pool" else _quads(delta).sum(axis=(2, 4))
            delta = delta * (z > 0)
        of_bias[...] = delta.sum(axis=(0, 1, 2))
        spread = xp.zeros_like(padded)
        for (r, c, window), (_, _, share) in zip(_windows(padded), _windows(spread), strict=True):
            of_weights[:, :, r, c] = xp.tensordot(delta, window, ((0, 1, 2), (0, 1, 2)))
            share += xp.tensordot(delta, weights[:, :, r, c], 1)
        delta = spread[:, 1:-1, 1:-1]
    clipping = min(1.0, MAX_NORM / float(xp.sqrt(xp.square(gradient).sum())))
    return results(loss, gradient, -LEARNING_RATE * clipping * gradient)


def outputs() -> dict[str, Any]:
    names = ["loss", "descent", *(f"{kind}{number}" for number in range(1, 6) for kind in ("weights", "bias"))]
    return {name: {"dtype": "float32"} for name in names}


def work(batch: int) -> dict[str, int]:
    forward = [18 * layer.inputs * layer.outputs * layer.side**2 for layer in LAYERS]
    return {
        "items": batch,
        "flops": batch * (3 * sum(forward) - forward[0]),
        "bytes": 4 * (3072 * batch + 4 * PARAMETERS),
    }
