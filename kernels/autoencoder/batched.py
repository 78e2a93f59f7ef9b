"""Whole batches through register-tiled implicit GEMM, replayed as a CUDA graph, with pinned, double-buffered input on a
second stream. The two convolutions that follow an upsample run on the small image, at a quarter of the arithmetic.
What the next layer does not wait for, such as a weight gradient, runs on a branch of the graph.
"""

from collections.abc import Callable

import cupy
from kernels.autoencoder.cuda_model import Launches, Model, floats
from kernels.autoencoder.cuda_model import collect as collect
from kernels.autoencoder.cuda_model import reset as reset
from kernels.autoencoder.network import LAYERS
from kernels.transfers import on_host

from kernelrank import cuda

TILE, STEP, BANDS = 128, 8, 8
# Two blocks fit a multiprocessor. A product with fewer tiles than that has its sum split, down to this depth.
RESIDENT_BLOCKS, MIN_DEPTH = 2 * cupy.cuda.Device().attributes["MultiProcessorCount"], 64


class Branch:
    """A second stream, for launches that may run beside the main one's until the two are joined."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def start(self, launches: Launches) -> Callable[[], None]:
        """A launch that starts these, after all that the main stream has so far."""

        def launch() -> None:
            self._stream.wait_event(cupy.cuda.get_current_stream().record())
            with self._stream:
                for each in launches:
                    each()

        return launch

    def join(self) -> None:
        cupy.cuda.get_current_stream().wait_event(self._stream.record())


class Product:
    """A layer as a matrix product. After an upsample it has one tap, and a column for each tap of each output."""

    def __init__(self, model: Model, index: int, batch: int) -> None:
        layer, upsampled = LAYERS[index], LAYERS[index - 1].then == "upsample"
        self.model, self.inputs, self.outputs = model, layer.inputs, layer.outputs
        self.taps, self.side = (1, layer.side // 2) if upsampled else (9, layer.side)
        self.columns = -(-9 * layer.outputs // TILE) * TILE if upsampled else layer.outputs
        self.pixels = batch * self.side**2
        (self.weights, self.bias), (self.of_weights, self.of_bias) = model.layers[index], model.gradients[index]
        self._forwards, self._backwards = (floats(self.taps * self.inputs * self.columns) for _ in range(2))
        self._packing = self.inputs, self.outputs, self.columns, self.taps
        self.delta = cupy.zeros(self.pixels * self.columns, cupy.float32)

    def _multiply(
        self,
        launches: Launches,
        name: str,
        left: cupy.ndarray,
        right: cupy.ndarray,
        shape: tuple[int, int, int],
        split: bool,
        *more: int,
    ) -> tuple[cupy.ndarray, int]:
        rows, columns, depth = shape
        tiles = -(-rows // TILE), columns // TILE
        splits = max(1, min(RESIDENT_BLOCKS // (tiles[0] * tiles[1]), depth // MIN_DEPTH)) if split else 1
        slices = floats(splits * rows * columns)
        layer = self.pixels, self.inputs, self.columns, self.taps, self.side
        launches.append(self.model.launch(name, left, right, slices, *layer, *more, grid=(*tiles, splits)))
        return slices, splits

    def packing(self) -> Callable[[], None]:
        packed = self._forwards, self._backwards
        return self.model.launch("pack_weights", self.weights, *packed, *self._packing, threads=packed[0].size)

    def forward(self, launches: Launches, x: cupy.ndarray) -> tuple[cupy.ndarray, int]:
        shape = self.pixels, self.columns, self.taps * self.inputs
        return self._multiply(launches, "conv_forward", x, self._forwards, shape, split=self.taps > 1)

    def weight_gradient(self, x: cupy.ndarray) -> Launches:
        launches, shape = Launches(), (self.taps * self.inputs, self.columns, self.pixels)
        slices = self._multiply(launches, "weight_gradient", x, self.delta, shape, split=True)
        summed = (*slices, self.of_weights, *self._packing)
        return [*launches, self.model.launch("weight_gradient_sum", *summed, threads=self._forwards.size)]

    def input_gradient(self, launches: Launches, split: bool = True) -> tuple[cupy.ndarray, int]:
        """It is returned in slices, which the next kernel adds up."""
        depth = -(-9 * self.outputs // STEP) * STEP
        shape = self.pixels, self.inputs, depth
        return self._multiply(launches, "input_gradient", self.delta, self._backwards, shape, split, depth)


class Batched(Model):
    def __init__(self, images: cupy.ndarray) -> None:
        super().__init__(cuda.load("batched.cu"))
        self._host_images, self._batch = on_host(images, pinned=True), len(images)
        self._incoming, self._images = [floats(images.size) for _ in range(2)], floats(images.size)
        self._consumed = [cupy.cuda.Event(disable_timing=True) for _ in self._incoming]
        self._arrived, self._copier = cupy.cuda.Event(disable_timing=True), cupy.cuda.Stream(non_blocking=True)
        self._launches = self._plan()
        with cupy.cuda.Stream(non_blocking=True) as recorder:
            recorder.begin_capture()
            self.clear()
            for launch in self._launches:
                launch()
            self._graph = recorder.end_capture()

    def _plan(self) -> Launches:
        batch, images, launches = self._batch, self._images, Launches()
        branch = Branch()
        second, third, fourth, fifth = (Product(self, index, batch) for index in range(1, 5))

        def add(name: str, *arguments: object, **geometry: object) -> None:
            launches.append(self.launch(name, *arguments, **geometry))

        def resampling(layer: Product) -> Callable[..., None]:
            shape, threads = (layer.outputs, layer.columns, layer.side), (layer.outputs * layer.side**2, batch)
            return lambda name, *arrays, last=(): add(name, *arrays, *shape, *last, threads=threads)

        def parameter_gradients(layer: Product, x: cupy.ndarray, delta: cupy.ndarray) -> None:
            summed = delta, delta.size, layer.outputs, layer.of_bias
            of_bias = self.launch("bias_gradient", *summed, grid=2 * RESIDENT_BLOCKS)
            launches.append(branch.start([of_bias, *layer.weight_gradient(x)]))

        y1, y2, y3, y4, y5 = (floats(batch * count) for count in (256 * 256, 64 * 128, 64 * 128, 256 * 256, 3072))
        corners1, corners2 = (cupy.empty(y.size, cupy.uint8) for y in (y1, y2))
        delta4, delta5 = floats(y4.size), floats(y5.size)
        launches.append(branch.start([layer.packing() for layer in (second, third, fourth, fifth)]))
        add("conv_forward_first", images, *self.layers[0], y1, corners1, grid=batch * BANDS)
        launches.append(branch.join)
        add("pool_forward", *second.forward(launches, y1), second.bias, y2, corners2, threads=y2.size)
        add("relu_forward", *third.forward(launches, y2), third.bias, third.outputs, y3, threads=y3.size)
        resampling(fourth)("upsample_forward", fourth.forward(launches, y3)[0], fourth.bias, y4, last=[True])
        resampling(fifth)("upsample_forward", fifth.forward(launches, y4)[0], fifth.bias, y5, last=[False])
        add("mse_loss", y5, images, delta5, 1 / y5.size, self.loss, threads=y5.size // 4)
        resampling(fifth)("upsample_backward", delta5, fifth.delta)
        of_last_bias = self.launch("bias_gradient_last", delta5, fifth.of_bias, threads=delta5.size, block=1024)
        launches.append(branch.start([of_last_bias, *fifth.weight_gradient(y4)]))
        add("relu_backward", *fifth.input_gradient(launches), y4, delta4, threads=y4.size)
        resampling(fourth)("upsample_backward", delta4, fourth.delta)
        parameter_gradients(fourth, y3, delta4)
        add("relu_backward", *fourth.input_gradient(launches), y3, third.delta, threads=y3.size)
        parameter_gradients(third, y2, third.delta)
        add("pool_backward", *third.input_gradient(launches), corners2, second.delta, threads=y2.size)
        parameter_gradients(second, y1, second.delta)
        upstream = second.input_gradient(launches, split=False)[0]
        add("weight_gradient_first", images, upstream, corners1, *self.gradients[0], grid=batch * BANDS)
        return [*launches, branch.join, *self.update(per_thread=4)]

    def step(self) -> None:
        """This step uses the batch that it uploads. In a loop, the upload overlaps the step before it."""
        incoming, consumed, main = self._incoming[0], self._consumed[0], cupy.cuda.get_current_stream()
        self._copier.wait_event(consumed)
        incoming.data.copy_from_host_async(self._host_images.ctypes.data, incoming.nbytes, self._copier)
        self._arrived.record(self._copier)
        main.wait_event(self._arrived)
        self._images.data.copy_from_device_async(incoming.data, incoming.nbytes)
        consumed.record(main)
        self._graph.launch()
        self._incoming.reverse()
        self._consumed.reverse()


def setup(images: cupy.ndarray) -> Batched:
    return Batched(images)


def run(state: Batched) -> None:
    state.step()
