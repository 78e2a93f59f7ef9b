// One more warp does nothing but ask for copies, so the summing warps never wait for each other's stages to empty.
#include "ring.cuh"

constexpr int THREADS = SUMMING_THREADS + 32;

__global__ void __launch_bounds__(THREADS, 1) specialised(MAP a, MAP b, MAP c, int m, int n, int k) {
  Ring& ring = Ring::begin();
  const int row = blockIdx.y * TILE_M, column = blockIdx.x * TILE_N;
  Cursor at;
  if (threadIdx.x < SUMMING_THREADS) {
    Sums sums;
    ring.multiply(at, sums, k, [] {});
    ring.send(sums, c, row, column);
    wait_for_stores<0>();
  } else if (threadIdx.x == SUMMING_THREADS) {
    for (int start = 0; start < k; start += TILE_K) ring.fill(at, a, b, row, column, start);
  }
}

void gemm(const bf16* a, const bf16* b, bf16* c, int m, int n, int k, cudaStream_t stream) {
  launch(specialised, dim3(tiles_in(n, TILE_N), tiles_in(m, TILE_M)), THREADS, stream, a, b, c, m, n, k);
}
