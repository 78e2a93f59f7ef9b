// What every CUDA variant uses.
#pragma once

constexpr float LEARNING_RATE = 0.001f, MAX_NORM = 1.0f;

__device__ inline int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Every thread of the warp must call it.
__device__ inline void add_across_warp(float* total, float value) {
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

__global__ void gradient_norm(const float* gradient, int count, float* squared_norm) {
  float sum = 0;
  for (int i = element(); i < count; i += gridDim.x * blockDim.x) sum += gradient[i] * gradient[i];
  add_across_warp(squared_norm, sum);
}

__device__ inline float clipped_rate(const float* squared_norm) {
  return LEARNING_RATE * fminf(1, MAX_NORM / sqrtf(*squared_norm));
}
