"""cuDNN on the tensor cores, with TF32's 10-bit mantissa, replayed as a CUDA graph. Its tolerance is looser."""

import torch
from kernels.autoencoder.torch_model import Model, replay
from kernels.autoencoder.torch_model import collect as collect
from kernels.autoencoder.torch_model import reset as reset

run = replay


def setup(images: torch.Tensor, parameters: torch.Tensor) -> Model:
    return Model(images, parameters, tf32=True, channels_last=True).captured()
