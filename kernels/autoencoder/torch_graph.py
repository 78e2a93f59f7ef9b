"""cuDNN in float32, replayed as a CUDA graph, so that torch's host code is out of the way."""

import torch
from kernels.autoencoder.torch_model import Model, replay
from kernels.autoencoder.torch_model import collect as collect
from kernels.autoencoder.torch_model import reset as reset

run = replay


def setup(images: torch.Tensor, parameters: torch.Tensor, CHANNELS_LAST: bool) -> Model:
    return Model(images, parameters, tf32=False, channels_last=CHANNELS_LAST).captured()
