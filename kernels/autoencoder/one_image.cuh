// The layers between the convolutions, on one image laid out as [channel][row][column]. `side` is the smaller side.
#pragma once
#include "common.cuh"

// Pixel k of the four in the large image that lie under element i of the small one.
__device__ inline int corner(int i, int side, int k) {
  return (i / side * 2 + k / 2) * 2 * side + i % side * 2 + k % 2;
}

__global__ void pool_forward(const float* x, float* y, int side) {
  float best = x[corner(element(), side, 0)];
  for (int k = 1; k < 4; ++k) best = fmaxf(best, x[corner(element(), side, k)]);
  y[element()] = best;
}

__global__ void pool_backward(const float* x, const float* dy, float* dx, int side) {
  int chosen = 0;
  for (int k = 1; k < 4; ++k)
    if (x[corner(element(), side, k)] > x[corner(element(), side, chosen)]) chosen = k;
  for (int k = 0; k < 4; ++k) dx[corner(element(), side, k)] = k == chosen ? dy[element()] : 0;
}

__global__ void upsample_forward(const float* x, float* y, int side) {
  for (int k = 0; k < 4; ++k) y[corner(element(), side, k)] = x[element()];
}

__global__ void upsample_backward(const float* dy, float* dx, int side) {
  float sum = 0;
  for (int k = 0; k < 4; ++k) sum += dy[corner(element(), side, k)];
  dx[element()] = sum;
}

__global__ void relu_backward(const float* y, float* delta) {
  if (y[element()] <= 0) delta[element()] = 0;
}

// A block for each channel.
__global__ void bias_gradient(const float* dy, float* gradient, int pixels) {
  float sum = 0;
  for (int i = threadIdx.x; i < pixels; i += blockDim.x) sum += dy[blockIdx.x * pixels + i];
  add_across_warp(gradient + blockIdx.x, sum);
}
