"""All three convolutions go through shared-memory tiles with coalesced loads, and copies no longer block."""

import cupy
from kernels.autoencoder.cuda_model import collect as collect
from kernels.autoencoder.cuda_model import reset as reset
from kernels.autoencoder.image_by_image import ImageByImage

from kernelrank import cuda


def setup(images: cupy.ndarray) -> ImageByImage:
    return ImageByImage(cuda.load("v1_tiled.cu"), images, fused=False)


def run(state: ImageByImage) -> None:
    state.step()
