"""The network's shape, and what every variant hands in for checking."""

from typing import Any, NamedTuple

LEARNING_RATE, MAX_NORM = 0.001, 1.0


class Layer(NamedTuple):
    """A 3×3 convolution with padding 1 and bias, on side × side pixels. All but the last have a ReLU."""

    inputs: int
    outputs: int
    side: int
    then: str | None


LAYERS = (
    Layer(3, 256, 32, "pool"),
    Layer(256, 128, 16, "pool"),
    Layer(128, 128, 8, "upsample"),
    Layer(128, 256, 16, "upsample"),
    Layer(256, 3, 32, None),
)
PARAMETERS = sum(layer.outputs * (9 * layer.inputs + 1) for layer in LAYERS)


def split(flat: Any) -> list[tuple[Any, Any]]:
    """Views of each layer's weights [outputs, inputs, 3, 3] and bias."""
    views, start = [], 0
    for layer in LAYERS:
        middle = start + 9 * layer.inputs * layer.outputs
        views.append(
            (flat[start:middle].reshape(layer.outputs, layer.inputs, 3, 3), flat[middle : middle + layer.outputs])
        )
        start = middle + layer.outputs
    return views


def results(loss: Any, gradient: Any, change: Any) -> dict[str, Any]:
    """The gradient is taken before clipping. `descent`, the parameters' change along it, shows that the update ran."""
    named = {"loss": loss.reshape(1), "descent": (change * gradient).sum().reshape(1)}
    for number, (weights, bias) in enumerate(split(gradient), 1):
        named |= {f"weights{number}": weights, f"bias{number}": bias}
    return named
