// The tensor cores no longer wait for a tile to be written. Its sums are rounded into spare registers, which the
// copying warps give up, and leave one TMA box at a time between the next tile's products. A block also
// sets itself up while the kernel before it still runs.
#include "schedule.cuh"

constexpr int THREADS = SUMMING_THREADS + 128, PART_ROWS = TILE_N / BLOCKS_SHARING;
// One box of the last tile is sent after every PACE stages of the next.
constexpr int PACE = 6;

__global__ void __cluster_dims__(BLOCKS_SHARING, 1, 1) __launch_bounds__(THREADS, 1)
    overlapped(MAP a, MAP b, MAP c, int m, int n, int k) {
  if (threadIdx.x == SUMMING_THREADS) prefetch(a), prefetch(b), prefetch(c);
  Ring& ring = Ring::begin(BLOCKS_SHARING);
  wait_for_inputs();
  Cursor at;
  if (threadIdx.x < SUMMING_THREADS) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Sums sums;
    Rounded last;
    int last_row, last_column, sent = BOXES, steps = 0;
    auto send_until = [&](int end) {
#pragma unroll
      for (int box = 0; box < BOXES; ++box)
        if (box == sent && box < end) ring.send_box(last, box, c, last_row, last_column), ++sent;
    };
    for_own_tiles<BLOCKS_SHARING>(m, n, [&](int row, int column) {
      ring.multiply<BLOCKS_SHARING>(at, sums, k, [&] {
        if (sent < BOXES && ++steps % PACE == 0) send_until(sent + 1);
      });
      send_until(BOXES);
      last.take(sums, 0, BOXES);
      last_row = row, last_column = column, sent = 0;
    });
    send_until(BOXES);
    wait_for_stores<0>();
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    const int part = blockIdx.x % BLOCKS_SHARING * PART_ROWS;
    bool backwards = true;
    if (threadIdx.x == SUMMING_THREADS)
      for_own_tiles<BLOCKS_SHARING>(m, n, [&](int row, int column) {
        backwards = !backwards;  // so that a tile begins with the part of A that is still in L2
        for (int done = 0; done < k; done += TILE_K, at.advance()) {
          const int start = backwards ? (k - 1) / TILE_K * TILE_K - done : done;
          Stage& stage = ring.claim(at);
          load_box(stage.a, a, row, start, ring.full[at.stage]);
          if (BLOCKS_SHARING > 1)
            share_box(stage.b + part * TILE_K, b, column + part, start, ring.full[at.stage], BLOCKS_SHARING);
          else
            load_box(stage.b, b, column, start, ring.full[at.stage]);
        }
      });
  }
  if (BLOCKS_SHARING > 1) sync_cluster();  // the others may still arrive at this block's barriers
}

void gemm(const bf16* a, const bf16* b, bf16* c, int m, int n, int k, cudaStream_t stream) {
  const bool early = m > TILE_M;  // a product that only streams B past one row of tiles loses by it
  launch(overlapped, persistent_blocks(m, n, BLOCKS_SHARING), THREADS, stream, a, b, c, m, n, k, PART_ROWS, early);
}
