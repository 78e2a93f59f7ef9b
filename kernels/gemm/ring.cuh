// A ring of tiles in shared memory, which TMA fills and two groups of four warps multiply. TILE_N is a param.
#pragma once
#include "hopper.cuh"

constexpr int TILE_M = 128, TILE_K = SWIZZLED_WIDTH, STAGES = TILE_N == 256 ? 4 : 6;
// A warp sums 16 rows of the block's tile.
constexpr int SUMMING_WARPS = 8, SUMMING_THREADS = 32 * SUMMING_WARPS, WARP_ROWS = 16;

constexpr int BOXES = TILE_N / SWIZZLED_WIDTH;

using Sums = float[TILE_N / 2];

// A thread's sums in bfloat16, which take half as many registers.
struct Rounded {
  uint32_t pairs[TILE_N / 4];

  __device__ void take(const Sums& sums, int first_box, int end) {
#pragma unroll
    for (int pair = 16 * first_box; pair < 16 * end; ++pair) {
      const __nv_bfloat162 both = __floats2bfloat162_rn(sums[2 * pair], sums[2 * pair + 1]);
      pairs[pair] = *reinterpret_cast<const uint32_t*>(&both);
    }
  }
};

struct Stage {
  bf16 a[TILE_M * TILE_K], b[TILE_N * TILE_K];
};

// A place in the ring. The phase tells a barrier's opening in this lap from that in the last.
struct Cursor {
  int stage = 0, phase = 0;

  __device__ void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }
};

struct Ring {
  Stage stages[STAGES];
  bf16 outgoing[SUMMING_WARPS][2][WARP_ROWS * SWIZZLED_WIDTH];
  Barrier full[STAGES], empty[STAGES];

  // By all threads. A stage is empty once the warps of all `blocks` that it is shared with have read it.
  __device__ static Ring& begin(int blocks = 1) {
    extern __shared__ __align__(PATTERN_BYTES) char memory[];
    Ring& ring = *reinterpret_cast<Ring*>(memory);
    if (threadIdx.x < STAGES) {
      ring.full[threadIdx.x].begin(1);
      ring.empty[threadIdx.x].begin(SUMMING_WARPS * blocks);
      publish_shared();
    }
    blocks > 1 ? sync_cluster() : __syncthreads();
    return ring;
  }

  // By one thread.
  __device__ Stage& claim(Cursor at) {
    empty[at.stage].wait(at.phase ^ 1);
    full[at.stage].arrive_and_expect(sizeof(Stage));
    return stages[at.stage];
  }

  __device__ void fill(Cursor& at, const CUtensorMap& a, const CUtensorMap& b, int row, int column, int start) {
    Stage& stage = claim(at);
    load_box(stage.a, a, row, start, full[at.stage]);
    load_box(stage.b, b, column, start, full[at.stage]);
    at.advance();
  }

  // By the summing warps. One stage's products run while the stage before it is released; `then` follows a release.
  template <int BLOCKS = 1, class Then>
  __device__ void multiply(Cursor& at, Sums& sums, int k, Then then) {
    int last = 0;
    for (int start = 0; start < k; start += TILE_K) {
      const uint64_t a = descriptor(stages[at.stage].a + threadIdx.x / 128 * 64 * TILE_K);
      const uint64_t b = descriptor(stages[at.stage].b);
      full[at.stage].wait(at.phase);
      begin_products();
#pragma unroll
      for (int step = 0; step < TILE_K / 16; ++step) wgmma(sums, a + 2 * step, b + 2 * step, start + step > 0);
      commit_products();
      wait_for_products<1>();
      if (start) release<BLOCKS>(last), then();
      last = at.stage;
      at.advance();
    }
    finish_products(sums);
    release<BLOCKS>(last);
  }

  template <int BLOCKS>
  __device__ void release(int stage) {
    const int lane = threadIdx.x % 32;
    if (lane < BLOCKS) BLOCKS > 1 ? empty[stage].arrive_in(lane) : empty[stage].arrive();
  }

  // A warp's sums leave through two small buffers, so that it can go on while TMA still writes them.
  __device__ void send_box(const Rounded& tile, int box, const CUtensorMap& c, int row, int column) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    bf16* buffer = outgoing[warp][box % 2];
    if (lane == 0) wait_for_stores<1>();
    __syncwarp();
#pragma unroll
    for (int square = 0; square < 4; ++square) {
      const uint32_t* own = tile.pairs + 16 * box + 4 * square;
      const int chunk = (2 * square + lane / 16) ^ lane % 8;
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       address_of(buffer + lane % 16 * SWIZZLED_WIDTH + 8 * chunk)),
                   "r"(own[0]), "r"(own[1]), "r"(own[2]), "r"(own[3])
                   : "memory");
    }
    publish_shared();
    __syncwarp();
    if (lane == 0) store_box(buffer, c, row + warp * WARP_ROWS, column + box * SWIZZLED_WIDTH);
  }

  __device__ void send(const Sums& sums, const CUtensorMap& c, int row, int column) {
    Rounded tile;
#pragma unroll
    for (int box = 0; box < BOXES; ++box) tile.take(sums, box, box + 1), send_box(tile, box, c, row, column);
  }
};

inline int tiles_in(int length, int tile) { return (length + tile - 1) / tile; }

#define MAP const __grid_constant__ CUtensorMap

// `b_rows` is how many rows of B one copy brings. A kernel that is `early` must call `wait_for_inputs`.
template <class Kernel>
void launch(Kernel kernel, dim3 grid, int threads, cudaStream_t stream, const bf16* a, const bf16* b, bf16* c, int m,
            int n, int k, int b_rows = TILE_N, bool early = false) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Ring));
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {grid, dim3(threads), sizeof(Ring), stream, &overlap, early};
  cudaLaunchKernelEx(&config, kernel, tensor_map(a, m, k, TILE_M), tensor_map(b, n, k, b_rows),
                     tensor_map(c, m, n, WARP_ROWS), m, n, k);
}
