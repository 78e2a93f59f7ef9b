// Hopper's tensor cores read their operands straight from shared memory, where its copy engine puts whole tiles.
// No value passes through a register on its way in. The first thread asks for the copies between its products.
#include "ring.cuh"

__global__ void __launch_bounds__(SUMMING_THREADS, 1) wgmma_tma(MAP a, MAP b, MAP c, int m, int n, int k) {
  Ring& ring = Ring::begin();
  const int row = blockIdx.y * TILE_M, column = blockIdx.x * TILE_N;
  Cursor filled, at;
  int start = 0;
  const auto fill_next = [&] {
    if (threadIdx.x == 0 && start < k) ring.fill(filled, a, b, row, column, start);
    start += TILE_K;
    __syncwarp();
  };
  for (int stage = 0; stage < STAGES; ++stage) fill_next();
  Sums sums;
  ring.multiply(at, sums, k, fill_next);
  ring.send(sums, c, row, column);
  wait_for_stores<0>();
}

void gemm(const bf16* a, const bf16* b, bf16* c, int m, int n, int k, cudaStream_t stream) {
  launch(wgmma_tma, dim3(tiles_in(n, TILE_N), tiles_in(m, TILE_M)), SUMMING_THREADS, stream, a, b, c, m, n, k);
}
