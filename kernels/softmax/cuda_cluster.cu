// v4's idea in CUDA: a row stays in the registers of a cluster of CLUSTER blocks, which the hardware runs together.
// Each block writes its maximum and sum into its neighbours' shared memory, so nothing waits on global memory.
#include <math.h>

constexpr int QUADS = ITEMS / 4, WARPS = BLOCK / 32;
// Maxima are kept finite, so that a part of -inf gives exp(-inf) and not exp(-inf + inf).
constexpr float LOWEST = -3.4028234e38f;

// In each float2, x is a maximum, and y a sum of exponentials relative to it.
__device__ float2 across_warp(float2 own) {
  float top = own.x;
  for (int distance = 16; distance; distance /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, distance));
  float sum = own.y * __expf(own.x - top);
  for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  return {top, sum};
}

__device__ float2 across_row(float2 own) {
  __shared__ float2 of_warps[WARPS];
  const int lane = threadIdx.x % 32;
  own = across_warp(own);
  if (WARPS > 1) {
    if (lane == 0) of_warps[threadIdx.x / 32] = own;
    __syncthreads();
    own = across_warp(lane < WARPS ? of_warps[lane] : float2{LOWEST, 0});
  }
#if CLUSTER > 1
  __shared__ float2 of_blocks[CLUSTER];
  __cluster_barrier_wait();  // every block has started, so its shared memory exists
  if (threadIdx.x < CLUSTER)
    *static_cast<float2*>(__cluster_map_shared_rank(of_blocks + blockIdx.x % CLUSTER, threadIdx.x)) = own;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  own = across_warp(lane < CLUSTER ? of_blocks[lane] : float2{LOWEST, 0});
#endif
  return own;
}

__global__ void
#if CLUSTER > 1
__cluster_dims__(CLUSTER, 1, 1)
#endif
    __launch_bounds__(BLOCK) softmax(const float* __restrict__ x, float* __restrict__ out, int columns) {
#if CLUSTER > 1
  __cluster_barrier_arrive_relaxed();
#endif
  const size_t row = size_t(blockIdx.x / CLUSTER) * columns;
  const int first = blockIdx.x % CLUSTER * BLOCK * ITEMS + threadIdx.x * 4;
  const bool aligned = columns % 4 == 0;
  const float masked = -INFINITY;
  alignas(16) float values[ITEMS];
  if (aligned) {
#pragma unroll
    for (int q = 0, column = first; q < QUADS; ++q, column += BLOCK * 4)
      reinterpret_cast<float4*>(values)[q] = column < columns ? *reinterpret_cast<const float4*>(x + row + column)
                                                              : float4{masked, masked, masked, masked};
  } else {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      const int column = first + i / 4 * BLOCK * 4 + i % 4;
      values[i] = column < columns ? x[row + column] : masked;
    }
  }
  float2 own = {LOWEST, 0};
#pragma unroll
  for (float value : values) own.x = fmaxf(own.x, value);
#pragma unroll
  for (float& value : values) own.y += value = __expf(value - own.x);
  const float2 whole = across_row(own);
  const float scale = __expf(own.x - whole.x) / whole.y;
#pragma unroll
  for (float& value : values) value *= scale;
  if (aligned) {
#pragma unroll
    for (int q = 0, column = first; q < QUADS; ++q, column += BLOCK * 4)
      if (column < columns) *reinterpret_cast<float4*>(out + row + column) = reinterpret_cast<float4*>(values)[q];
  } else {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      const int column = first + i / 4 * BLOCK * 4 + i % 4;
      if (column < columns) out[row + column] = values[i];
    }
  }
}
