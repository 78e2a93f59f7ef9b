// Tensor cores through mma: each of four warps sums 64 × 64 outputs. While one pair of tiles is multiplied,
// cp.async fetches the next two, with no register in between. It needs Ampere or later.
#include <cuda_bf16.h>

constexpr int TILE = 128, DEPTH = 64, STAGES = 3, THREADS = 128;
constexpr int CHUNKS = DEPTH / 8, TILE_BYTES = TILE * DEPTH * 2;

// A row's 16-byte chunks are permuted by its number, so that the same chunk of eight rows lies in all banks.
__device__ unsigned chunk_at(unsigned tile, int row, int chunk) {
  return tile + (row * CHUNKS + (chunk ^ row % 8)) * 16;
}

__device__ void fetch(unsigned tile, const __nv_bfloat16* matrix, int first_row, int rows, int start, int k) {
  const int chunk = threadIdx.x % CHUNKS;
#pragma unroll
  for (int pass = 0; pass < TILE * CHUNKS / THREADS; ++pass) {
    const int row = pass * (THREADS / CHUNKS) + threadIdx.x / CHUNKS;
    const bool inside = first_row + row < rows && start + chunk * 8 < k;  // what lies outside arrives as zeros
    const __nv_bfloat16* from = inside ? matrix + size_t(first_row + row) * k + start + chunk * 8 : matrix;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(chunk_at(tile, row, chunk)), "l"(from),
                 "r"(inside ? 16 : 0));
  }
}

// 16 × 16 values, as four 8 × 8 matrices: upper left, lower left, upper right, lower right.
__device__ void read_fragment(unsigned (&parts)[4], unsigned tile, int row, int step) {
  const int lane = threadIdx.x % 32;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(chunk_at(tile, row + lane % 16, 2 * step + lane / 16)));
}

__device__ void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b_left, unsigned b_right) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_left), "r"(b_right));
}

__global__ void __launch_bounds__(THREADS)
    gemm(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
  extern __shared__ __align__(128) char ring[];
  const int first_row = blockIdx.y * TILE, first_column = blockIdx.x * TILE, lane = threadIdx.x % 32;
  const int warp_row = threadIdx.x / 64 * 64, warp_column = threadIdx.x / 32 % 2 * 64;
  const auto stage = [&](int turn) { return unsigned(__cvta_generic_to_shared(ring)) + turn % STAGES * 2 * TILE_BYTES; };
  const auto fetch_turn = [&](int turn) {
    if (turn * DEPTH < k) {
      fetch(stage(turn), a, first_row, m, turn * DEPTH, k);
      fetch(stage(turn) + TILE_BYTES, b, first_column, n, turn * DEPTH, k);
    }
    asm volatile("cp.async.commit_group;");
  };
  for (int turn = 0; turn < STAGES - 1; ++turn) fetch_turn(turn);
  float sums[4][8][4] = {};
  for (int turn = 0; turn * DEPTH < k; ++turn) {
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();  // this turn's tiles have arrived, and nobody reads the last turn's any more
    fetch_turn(turn + STAGES - 1);
#pragma unroll
    for (int step = 0; step < DEPTH / 16; ++step) {
      unsigned of_a[4][4], of_b[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        read_fragment(of_a[i], stage(turn), warp_row + 16 * i, step);
        read_fragment(of_b[i], stage(turn) + TILE_BYTES, warp_column + 16 * i, step);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j) mma(sums[i][j], of_a[i], of_b[j / 2][j % 2], of_b[j / 2][j % 2 + 2]);
    }
  }
#pragma unroll
  for (int half = 0; half < 8; ++half)
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const int row = first_row + warp_row + 8 * half + lane / 4;
      const int column = first_column + warp_column + 8 * j + lane % 4 * 2;
      const float* pair = sums[half / 2][j] + half % 2 * 2;
      if (row < m && column < n)
        *reinterpret_cast<__nv_bfloat162*>(c + size_t(row) * n + column) = __floats2bfloat162_rn(pair[0], pair[1]);
    }
}
