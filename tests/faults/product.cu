// A product of float16 matrices in tiles of 64 x 64, with and without tensor cores.
#include <cuda_fp16.h>
#include <mma.h>

constexpr int TILE = 64, ROW = TILE + 8;

__device__ void fetch(half (*tile)[ROW], const half* from, int n) {
  for (int i = threadIdx.x; i < TILE * TILE / 8; i += blockDim.x)
    *reinterpret_cast<int4*>(&tile[i / 8][i % 8 * 8]) = *reinterpret_cast<const int4*>(from + i / 8 * n + i % 8 * 8);
}

__global__ void with_fma(const half* a, const half* b, float* out, int n) {
  __shared__ __align__(32) half left[TILE][ROW], right[TILE][ROW];
  const int row = threadIdx.x / 16 * 8, column = threadIdx.x % 16 * 4;
  float sums[8][4] = {};
  for (int start = 0; start < n; start += TILE) {
    fetch(left, a + blockIdx.y * TILE * n + start, n), fetch(right, b + start * n + blockIdx.x * TILE, n);
    __syncthreads();
#pragma unroll 8
    for (int k = 0; k < TILE; ++k)
      for (int i = 0; i < 8; ++i)
        for (int j = 0; j < 4; ++j)
          sums[i][j] += float(left[row + i][k]) * float(right[k][column + j]);  // tensor_cores_unused
    __syncthreads();
  }
  for (int i = 0; i < 8; ++i)
    *reinterpret_cast<float4*>(out + (blockIdx.y * TILE + row + i) * n + blockIdx.x * TILE + column) = {
        sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
}

__global__ void with_wmma(const half* a, const half* b, float* out, int n) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) half left[TILE][ROW], right[TILE][ROW];
  const int row = threadIdx.x / 32 * 16;
  fragment<accumulator, 16, 16, 16, float> sums[4];
  for (auto& sum : sums) fill_fragment(sum, 0.0f);
  for (int start = 0; start < n; start += TILE) {
    fetch(left, a + blockIdx.y * TILE * n + start, n), fetch(right, b + start * n + blockIdx.x * TILE, n);
    __syncthreads();
    for (int k = 0; k < TILE; k += 16) {
      fragment<matrix_a, 16, 16, 16, half, row_major> x;
      fragment<matrix_b, 16, 16, 16, half, row_major> y;
      load_matrix_sync(x, &left[row][k], ROW);
      for (int j = 0; j < 4; ++j) load_matrix_sync(y, &right[k][16 * j], ROW), mma_sync(sums[j], x, y, sums[j]);
    }
    __syncthreads();
  }
  for (int j = 0; j < 4; ++j)
    store_matrix_sync(out + (blockIdx.y * TILE + row) * n + blockIdx.x * TILE + 16 * j, sums[j], n, mem_row_major);
}
