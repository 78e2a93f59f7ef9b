// Bias, ReLU, loss and update as kernels of their own, a thread for each element.
#pragma once
#include "one_image.cuh"

#define FUSED 0

__global__ void add_bias(float* z, const float* bias, int pixels) { z[element()] += bias[element() / pixels]; }

__global__ void relu_forward(const float* z, float* y) { y[element()] = fmaxf(z[element()], 0); }

__global__ void mse_loss(const float* y, const float* target, float* delta, float weight, float* loss) {
  const float error = y[element()] - target[element()];
  delta[element()] = 2 * weight * error;
  add_across_warp(loss, weight * error * error);
}

__global__ void sgd_update(float* parameters, const float* gradient, int count, const float* squared_norm) {
  if (element() < count) parameters[element()] -= clipped_rate(squared_norm) * gradient[element()];
}
