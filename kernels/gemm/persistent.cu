// A block stays on its multiprocessor and takes one tile after another. While a tile's sums are written,
// the ring already fills with the next one's operands.
#include "schedule.cuh"

constexpr int THREADS = SUMMING_THREADS + 32;

__global__ void __launch_bounds__(THREADS, 1) persistent(MAP a, MAP b, MAP c, int m, int n, int k) {
  Ring& ring = Ring::begin();
  Cursor at;
  if (threadIdx.x < SUMMING_THREADS) {
    Sums sums;
    for_own_tiles<1>(m, n, [&](int row, int column) {
      ring.multiply(at, sums, k, [] {});
      ring.send(sums, c, row, column);
    });
    wait_for_stores<0>();
  } else if (threadIdx.x == SUMMING_THREADS) {
    for_own_tiles<1>(m, n, [&](int row, int column) {
      for (int start = 0; start < k; start += TILE_K) ring.fill(at, a, b, row, column, start);
    });
  }
}

void gemm(const bf16* a, const bf16* b, bf16* c, int m, int n, int k, cudaStream_t stream) {
  launch(persistent, persistent_blocks(m, n, 1), THREADS, stream, a, b, c, m, n, k);
}
