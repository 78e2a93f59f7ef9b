// Convolutions straight from their definitions: a thread for each result, and every operand from global memory.
#include "unfused.cuh"

__device__ float pixel(const float* x, int channel, int row, int column, int side) {
  return row >= 0 && row < side && column >= 0 && column < side ? x[(channel * side + row) * side + column] : 0;
}

__global__ void conv_forward(const float* x, const float* weights, float* z, int inputs, int outputs, int side) {
  const int column = element(), row = blockIdx.y * blockDim.y + threadIdx.y, o = blockIdx.z * blockDim.z + threadIdx.z;
  if (o >= outputs) return;
  float sum = 0;
  for (int i = 0; i < inputs * 9; ++i)
    sum += pixel(x, i / 9, row + i % 9 / 3 - 1, column + i % 3 - 1, side) * weights[o * inputs * 9 + i];
  z[(o * side + row) * side + column] = sum;
}

__global__ void input_gradient(const float* dy, const float* weights, float* dx, int inputs, int outputs, int side) {
  const int column = element(), row = blockIdx.y * blockDim.y + threadIdx.y, c = blockIdx.z * blockDim.z + threadIdx.z;
  if (c >= inputs) return;
  float sum = 0;
  for (int i = 0; i < outputs * 9; ++i)
    sum += pixel(dy, i / 9, row - i % 9 / 3 + 1, column - i % 3 + 1, side) * weights[(i / 9 * inputs + c) * 9 + i % 9];
  dx[(c * side + row) * side + column] = sum;
}

// blockIdx.z is the tap.
__global__ void weight_gradient(const float* x, const float* dy, float* gradient, int inputs, int outputs, int side) {
  const int c = element(), o = blockIdx.y * blockDim.y + threadIdx.y, tap = blockIdx.z;
  if (c >= inputs || o >= outputs) return;
  float sum = 0;
  for (int row = 0; row < side; ++row)
    for (int column = 0; column < side; ++column)
      sum += pixel(dy, o, row, column, side) * pixel(x, c, row + tap / 3 - 1, column + tap % 3 - 1, side);
  gradient[(o * inputs + c) * 9 + tap] += sum;
}
