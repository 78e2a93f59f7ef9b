// Tiles of A and B go through shared memory, and each thread sums 8 × 8 outputs with plain multiply-adds.
// It uses no tensor cores, so it runs on any card.
#include <cuda_bf16.h>

constexpr int TILE = 128, DEPTH = 16;
using Tile = float[DEPTH][TILE];

// A thread reads 8 values of one row. The tile is transposed, so that neighbouring rows are neighbours in it.
__device__ void fetch(Tile& tile, const __nv_bfloat16* matrix, int first_row, int rows, int start, int k) {
  const int row = threadIdx.x % TILE, column = threadIdx.x / TILE * 8;
  uint4 packed = {};
  if (first_row + row < rows && start + column < k)
    packed = *reinterpret_cast<const uint4*>(matrix + size_t(first_row + row) * k + start + column);
  const unsigned words[4] = {packed.x, packed.y, packed.z, packed.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    tile[column + 2 * i][row] = __uint_as_float(words[i] << 16);
    tile[column + 2 * i + 1][row] = __uint_as_float(words[i] & 0xffff0000);
  }
}

// A thread's 8 rows or columns are two runs of 4, half a tile apart, which a warp reads with no bank conflict.
__device__ int place(int lane, int i) { return lane * 4 + i % 4 + i / 4 * (TILE / 2); }

__global__ void __launch_bounds__(256)
    gemm(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
  __shared__ __align__(16) Tile of_a, of_b;
  const int first_row = blockIdx.y * TILE, first_column = blockIdx.x * TILE;
  const int down = threadIdx.x / 16, across = threadIdx.x % 16;
  float sums[8][8] = {};
  for (int start = 0; start < k; start += DEPTH) {
    fetch(of_a, a, first_row, m, start, k);
    fetch(of_b, b, first_column, n, start, k);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < DEPTH; ++step)
#pragma unroll
      for (int i = 0; i < 64; ++i)
        sums[i / 8][i % 8] += of_a[step][place(down, i / 8)] * of_b[step][place(across, i % 8)];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    const int row = first_row + place(down, i / 8), column = first_column + place(across, i % 8);
    if (row < m && column < n) c[size_t(row) * n + column] = __float2bfloat16(sums[i / 8][i % 8]);
  }
}
