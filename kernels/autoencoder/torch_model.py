"""The training step in torch, for all of its variants."""

from typing import Any

import torch
from kernels.autoencoder.network import LAYERS, LEARNING_RATE, MAX_NORM, results, split
from torch.nn import functional


class Model:
    def __init__(self, images: torch.Tensor, parameters: torch.Tensor, tf32: bool, channels_last: bool) -> None:
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = tf32
        layout = torch.channels_last if channels_last else torch.contiguous_format
        self.host_images = images.cpu().contiguous(memory_format=layout).pin_memory()
        self.images = torch.empty_like(images, memory_format=layout)
        pairs = [(weights.clone(memory_format=layout), bias.clone()) for weights, bias in split(parameters)]
        self.parameters = [tensor.requires_grad_() for pair in pairs for tensor in pair]
        self.graph: Any = None

    def upload(self) -> None:
        self.images.copy_(self.host_images, non_blocking=True)

    def captured(self) -> "Model":
        """Record a step as `self.graph`. This takes two steps, in which cuDNN chooses its algorithms."""
        side = torch.cuda.Stream()
        self.upload()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(2):
                self.step()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=side):
            self.step()
        return self

    def step(self) -> None:
        x = self.images
        for layer, weights, bias in zip(LAYERS, self.parameters[::2], self.parameters[1::2], strict=True):
            x = functional.conv2d(x, weights, bias, padding=1)
            if layer.then:
                x = x.relu_()
                x = functional.max_pool2d(x, 2) if layer.then == "pool" else functional.interpolate(x, scale_factor=2)
        loss = functional.mse_loss(x, self.images)
        self.loss, self.gradients = loss.detach(), torch.autograd.grad(loss, self.parameters)
        with torch.no_grad():
            clipping = (MAX_NORM / torch.nn.utils.get_total_norm(self.gradients)).clamp(max=1)
            torch._foreach_add_(self.parameters, torch._foreach_mul(self.gradients, clipping), alpha=-LEARNING_RATE)


def replay(state: Model) -> None:
    state.upload()
    state.graph.replay()


@torch.no_grad()
def reset(state: Model, parameters: torch.Tensor) -> None:
    torch._foreach_copy_(state.parameters, [tensor for pair in split(parameters) for tensor in pair])


def collect(state: Model, parameters: torch.Tensor) -> dict[str, Any]:
    gradient, updated = (
        torch.cat([t.detach().flatten() for t in each]) for each in (state.gradients, state.parameters)
    )
    return results(state.loss, gradient, updated - parameters)
