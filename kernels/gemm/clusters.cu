// Blocks that lie above each other need the same tile of B. In a cluster, each fetches a part of it for all,
// which takes a third of the traffic off L2.
#include "schedule.cuh"

constexpr int THREADS = SUMMING_THREADS + 32, PART_ROWS = TILE_N / BLOCKS_SHARING;

__global__ void __cluster_dims__(BLOCKS_SHARING, 1, 1) __launch_bounds__(THREADS, 1)
    clusters(MAP a, MAP b, MAP c, int m, int n, int k) {
  Ring& ring = Ring::begin(BLOCKS_SHARING);
  Cursor at;
  if (threadIdx.x < SUMMING_THREADS) {
    Sums sums;
    for_own_tiles<BLOCKS_SHARING>(m, n, [&](int row, int column) {
      ring.multiply<BLOCKS_SHARING>(at, sums, k, [] {});
      ring.send(sums, c, row, column);
    });
    wait_for_stores<0>();
  } else if (threadIdx.x == SUMMING_THREADS) {
    const int part = blockIdx.x % BLOCKS_SHARING * PART_ROWS;
    for_own_tiles<BLOCKS_SHARING>(m, n, [&](int row, int column) {
      for (int start = 0; start < k; start += TILE_K, at.advance()) {
        Stage& stage = ring.claim(at);
        load_box(stage.a, a, row, start, ring.full[at.stage]);
        if (BLOCKS_SHARING == 1)
          load_box(stage.b, b, column, start, ring.full[at.stage]);
        else
          share_box(stage.b + part * TILE_K, b, column + part, start, ring.full[at.stage], BLOCKS_SHARING);
      }
    });
  }
  if (BLOCKS_SHARING > 1) sync_cluster();  // the others may still arrive at this block's barriers
}

void gemm(const bf16* a, const bf16* b, bf16* c, int m, int n, int k, cudaStream_t stream) {
  launch(clusters, persistent_blocks(m, n, BLOCKS_SHARING), THREADS, stream, a, b, c, m, n, k, PART_ROWS);
}
