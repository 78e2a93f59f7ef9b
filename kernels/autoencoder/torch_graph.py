"""cuDNN in float32, replayed as a CUDA graph, so that torch's host code is out of the way."""

import torch
from kernels.autoencoder.torch_model import Model
from kernels.autoencoder.torch_model import collect as collect
from kernels.autoencoder.torch_model import reset as reset


def setup(images: torch.Tensor, parameters: torch.Tensor, CHANNELS_LAST: bool) -> Model:
    return Model(images, parameters, tf32=False, channels_last=CHANNELS_LAST).captured()


def run(state: Model) -> None:
    state.upload()
    state.graph.replay()
