"""cuDNN through torch in float32, with TF32 off and cudnn.benchmark on, in whichever memory layout is faster."""

import torch
from kernels.autoencoder.torch_model import Model
from kernels.autoencoder.torch_model import collect as collect
from kernels.autoencoder.torch_model import reset as reset


def setup(images: torch.Tensor, parameters: torch.Tensor, CHANNELS_LAST: bool) -> Model:
    return Model(images, parameters, tf32=False, channels_last=CHANNELS_LAST)


def run(state: Model) -> None:
    state.upload()
    state.step()
