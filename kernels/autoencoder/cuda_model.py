"""What the CUDA variants have in common: flat parameters and gradient, a list of prepared launches, and the update."""

from collections.abc import Callable
from typing import Any

import cupy
from kernels.autoencoder.network import PARAMETERS, results, split

from kernelrank import cuda

BLOCK = 256
PADDED = -(-PARAMETERS // 4) * 4

Launches = list[Callable[[], None]]


def floats(count: int) -> cupy.ndarray:
    return cupy.empty(count, cupy.float32)


class Model:
    def __init__(self, module: cuda.Module) -> None:
        self.module = module
        self.parameters = cupy.zeros(PADDED, cupy.float32)
        self._sums = floats(PADDED + 2)  # all that a step adds to, so that one memset clears it
        self.gradient, self.loss, self._squared_norm = self._sums[:PADDED], self._sums[PADDED:-1], self._sums[-1:]
        self.layers, self.gradients = split(self.parameters), split(self.gradient)

    def launch(self, name: str, *arguments: Any, **geometry: Any) -> Callable[[], None]:
        return self.module.kernel(name).bind(*arguments, **{"block": BLOCK} | geometry)

    def clear(self) -> None:
        self._sums.data.memset_async(0, self._sums.nbytes)

    def update(self, per_thread: int) -> Launches:
        return [
            self.launch("gradient_norm", self.gradient, PARAMETERS, self._squared_norm, grid=BLOCK),
            self.launch(
                "sgd_update",
                self.parameters,
                self.gradient,
                PARAMETERS,
                self._squared_norm,
                threads=PADDED // per_thread,
            ),
        ]


def reset(state: Model, parameters: cupy.ndarray) -> None:
    state.parameters[:PARAMETERS] = parameters
    state.gradient.fill(cupy.nan)


def collect(state: Model, parameters: cupy.ndarray) -> dict[str, Any]:
    return results(state.loss, state.gradient[:PARAMETERS], state.parameters[:PARAMETERS] - parameters)
