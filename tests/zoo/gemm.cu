// A tiled bfloat16 matrix product that accumulates in float32, with more than 48 KB of dynamic shared memory.
#include <cuda_bf16.h>

template <int TILE, int DEPTH>
__global__ void gemm(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
  extern __shared__ float tiles[];
  float *left = tiles, *right = tiles + TILE * DEPTH;
  const int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (int start = 0; start < k; start += DEPTH) {
    for (int i = threadIdx.x; i < DEPTH; i += TILE)
      left[threadIdx.y * DEPTH + i] = row < m && start + i < k ? float(a[row * k + start + i]) : 0;
    for (int i = threadIdx.y; i < DEPTH; i += TILE)
      right[i * TILE + threadIdx.x] = column < n && start + i < k ? float(b[(start + i) * n + column]) : 0;
    __syncthreads();
    for (int i = 0; i < DEPTH; ++i) sum += left[threadIdx.y * DEPTH + i] * right[i * TILE + threadIdx.x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}
