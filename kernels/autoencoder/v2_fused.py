"""Convolution, bias and ReLU in one unrolled kernel, and float4 in the loss and the update.
The forward convolution loses its tiling on the way; the backward kernels are v1's.
"""

import cupy
from kernels.autoencoder.cuda_model import collect as collect
from kernels.autoencoder.cuda_model import reset as reset
from kernels.autoencoder.image_by_image import ImageByImage

from kernelrank import cuda


def setup(images: cupy.ndarray) -> ImageByImage:
    return ImageByImage(cuda.load("v2_fused.cu"), images, fused=True)


def run(state: ImageByImage) -> None:
    state.step()
