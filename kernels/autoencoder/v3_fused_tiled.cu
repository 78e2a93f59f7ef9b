// Convolution, bias and ReLU in one kernel, through shared-memory tiles.
#include "one_image.cuh"
#include "tiles.cuh"
#include "vectorised.cuh"

__global__ void conv_forward(const float* x, const float* weights, const float* bias, float* y, int inputs, int outputs,
                             int side, bool rectify) {
  const float sum = convolve_tile<false>(x, weights, inputs, outputs, side);
  if (own_channel() >= outputs) return;
  y[own_output(side)] = rectify ? fmaxf(sum + bias[own_channel()], 0) : sum + bias[own_channel()];
}
