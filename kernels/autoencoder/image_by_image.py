"""The host side of the first four variants: every image goes through the network alone, and the gradients add up."""

import cupy
from kernels.autoencoder.cuda_model import Launches, Model, floats
from kernels.autoencoder.network import LAYERS
from kernels.transfers import on_host

from kernelrank import cuda

IMAGE = 3 * 32 * 32
PIXELS_BY_CHANNELS, CHANNEL_PAIRS = (8, 8, 4), (16, 16)


class ImageByImage(Model):
    def __init__(self, module: cuda.Module, images: cupy.ndarray, fused: bool, naive: bool = False) -> None:
        super().__init__(module)
        self._fused, self._naive = fused, naive
        self._host_images, self._image = on_host(images, pinned=not naive), floats(IMAGE)
        self._inputs, self._outputs = [self._image], list[cupy.ndarray]()
        self._delta, self._upstream = floats(256 * 32 * 32), floats(256 * 32 * 32)
        per_thread, weight = 4 if fused else 1, 1 / images.size
        self._launches = self._forward()
        loss = self._outputs[-1], self._image, self._delta, weight, self.loss
        self._launches += [self.launch("mse_loss", *loss, threads=IMAGE // per_thread), *self._backward()]
        self._update = self.update(per_thread)

    def _forward(self) -> Launches:
        launches = []
        for (inputs, outputs, side, then), (weights, bias) in zip(LAYERS, self.layers, strict=True):
            x, y = self._inputs[-1], floats(outputs * side**2)
            geometry = {"threads": (side, side, outputs), "block": PIXELS_BY_CHANNELS}
            if self._fused:
                launches.append(
                    self.launch("conv_forward", x, weights, bias, y, inputs, outputs, side, bool(then), **geometry)
                )
            else:
                z = floats(y.size) if then else y
                launches.append(self.launch("conv_forward", x, weights, z, inputs, outputs, side, **geometry))
                launches.append(self.launch("add_bias", z, bias, side**2, threads=z.size))
                launches += [self.launch("relu_forward", z, y, threads=z.size)] if then else []
            self._outputs.append(y)
            if then:
                small_side, resized = (side // 2, floats(y.size // 4)) if then == "pool" else (side, floats(y.size * 4))
                launches.append(self.launch(f"{then}_forward", y, resized, small_side, threads=outputs * small_side**2))
                self._inputs.append(resized)
        return launches

    def _backward(self) -> Launches:
        launches, delta, upstream = [], self._delta, self._upstream
        for index, (inputs, outputs, side, then) in reversed(list(enumerate(LAYERS))):
            x, y, (of_weights, of_bias) = self._inputs[index], self._outputs[index], self.gradients[index]
            if then == "pool":
                launches.append(self.launch("pool_backward", y, upstream, delta, side // 2, threads=y.size // 4))
            elif then:
                launches.append(self.launch("upsample_backward", upstream, delta, side, threads=y.size))
            launches += [self.launch("relu_backward", y, delta, threads=y.size)] if then else []
            launches.append(self.launch("bias_gradient", delta, of_bias, side**2, grid=outputs))
            shape, depth = (inputs, outputs, side), 9 if self._naive else (side // 8) ** 2
            launches.append(
                self.launch(
                    "weight_gradient",
                    x,
                    delta,
                    of_weights,
                    *shape,
                    threads=(inputs, outputs, depth),
                    block=CHANNEL_PAIRS,
                )
            )
            if index:
                geometry = {"threads": (side, side, inputs), "block": PIXELS_BY_CHANNELS}
                launches.append(
                    self.launch("input_gradient", delta, self.layers[index][0], upstream, *shape, **geometry)
                )
        return launches

    def step(self) -> None:
        self.clear()
        copy = self._image.data.copy_from_host if self._naive else self._image.data.copy_from_host_async
        for image in self._host_images:
            copy(image.ctypes.data, image.nbytes)
            for launch in self._launches:
                launch()
            if self._naive:
                self.loss.item()
        for launch in self._update:
            launch()
