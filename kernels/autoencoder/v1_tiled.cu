// The forward convolution through shared-memory tiles. Bias and ReLU follow as kernels of their own.
#include "tiles.cuh"
#include "unfused.cuh"

__global__ void conv_forward(const float* x, const float* weights, float* z, int inputs, int outputs, int side) {
  const float sum = convolve_tile<false>(x, weights, inputs, outputs, side);
  if (own_channel() < outputs) z[own_output(side)] = sum;
}
