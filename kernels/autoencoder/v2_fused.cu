// Convolution, bias and ReLU in one unrolled kernel that reads straight from global memory.
#include "one_image.cuh"
#include "tiles.cuh"
#include "vectorised.cuh"

__global__ void conv_forward(const float* x, const float* weights, const float* bias, float* y, int inputs, int outputs,
                             int side, bool rectify) {
  const int column = element(), row = blockIdx.y * TILE + threadIdx.y, o = own_channel();
  if (o >= outputs) return;
  float sum = bias[o];
  for (int c = 0; c < inputs; ++c) {
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
      const int r = row + tap / 3 - 1, k = column + tap % 3 - 1;
      if (r >= 0 && r < side && k >= 0 && k < side)
        sum += x[(c * side + r) * side + k] * weights[(o * inputs + c) * 9 + tap];
    }
  }
  y[own_output(side)] = rectify ? fmaxf(sum, 0) : sum;
}
