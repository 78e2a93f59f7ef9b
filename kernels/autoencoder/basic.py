"""Naive kernels, launched image by image. A blocking copy brings each image in, and another its loss back."""

import cupy
from kernels.autoencoder.cuda_model import collect as collect
from kernels.autoencoder.cuda_model import reset as reset
from kernels.autoencoder.image_by_image import ImageByImage

from kernelrank import cuda


def setup(images: cupy.ndarray) -> ImageByImage:
    return ImageByImage(cuda.load("basic.cu"), images, fused=False, naive=True)


def run(state: ImageByImage) -> None:
    state.step()
