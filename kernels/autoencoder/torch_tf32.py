"""cuDNN on the tensor cores, with TF32's 10-bit mantissa, replayed as a CUDA graph. Its tolerance is looser."""

import torch
from kernels.autoencoder.torch_model import Model
from kernels.autoencoder.torch_model import collect as collect
from kernels.autoencoder.torch_model import reset as reset


def setup(images: torch.Tensor, parameters: torch.Tensor) -> Model:
    model, side = Model(images, parameters, tf32=True, channels_last=True), torch.cuda.Stream()
    model.upload()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):  # cuDNN chooses its algorithms before the capture
            model.step()
    model.graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(model.graph, stream=side):
        model.step()
    return model


def run(state: Model) -> None:
    state.upload()
    state.graph.replay()
