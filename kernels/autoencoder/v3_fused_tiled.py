"""v2's fusion with v1's tiling."""

import cupy
from kernels.autoencoder.cuda_model import collect as collect
from kernels.autoencoder.cuda_model import reset as reset
from kernels.autoencoder.image_by_image import ImageByImage

from kernelrank import cuda


def setup(images: cupy.ndarray) -> ImageByImage:
    return ImageByImage(cuda.load("v3_fused_tiled.cu"), images, fused=True)


def run(state: ImageByImage) -> None:
    state.step()
