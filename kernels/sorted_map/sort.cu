// A stable radix sort of pairs, a byte at a time. Stable, so that the last write to a key is still the last.
#include "block.cuh"

constexpr unsigned DIGITS = 256, WARPS = DIGITS / 32, ITEMS = 16, TILE = DIGITS * ITEMS;

// counts[digit][tile], in rows of tiles + 1.
__global__ void sort_count(const unsigned* __restrict__ keys, unsigned count, unsigned shift, unsigned* counts) {
  __shared__ unsigned seen[DIGITS];
  seen[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (unsigned k = 0, i = blockIdx.x * TILE + threadIdx.x; k < ITEMS; ++k, i += DIGITS)
    if (i < count) atomicAdd(seen + (keys[i] >> shift & 255), 1);
  __syncthreads();
  counts[threadIdx.x * (gridDim.x + 1) + blockIdx.x] = seen[threadIdx.x];
}

__global__ void sort_scan(unsigned* counts, unsigned tiles) { scan_counts(counts + blockIdx.x * (tiles + 1), tiles); }

// A tile is first ordered in shared memory, so that each digit's run goes out in neighbouring addresses.
__global__ void __launch_bounds__(DIGITS, 4)
    sort_scatter(const unsigned* __restrict__ keys, const unsigned* __restrict__ values, unsigned count, unsigned shift,
                 const unsigned* __restrict__ counts, unsigned* __restrict__ out_keys,
                 unsigned* __restrict__ out_values) {
  __shared__ unsigned before[WARPS][DIGITS], to_global[DIGITS];
  __shared__ uint2 ordered[TILE];
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, digit_owned = threadIdx.x;
  const unsigned first = blockIdx.x * TILE + warp * 32 * ITEMS + lane;
  unsigned own[ITEMS], own_value[ITEMS], rank[ITEMS];
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k) own[k] = first + 32 * k < count ? keys[first + 32 * k] : ~0u;  // these sort last
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k) own_value[k] = first + 32 * k < count ? values[first + 32 * k] : 0;
  const unsigned* row = counts + digit_owned * (gridDim.x + 1);
  const unsigned in_all_tiles = row[gridDim.x], in_earlier_tiles = row[blockIdx.x];
  for (unsigned w = 0; w < WARPS; ++w) before[w][digit_owned] = 0;
  __syncthreads();
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k) {
    const unsigned digit = own[k] >> shift & 255;
    unsigned alike = ~0u;
#pragma unroll
    for (unsigned bit = 0; bit < 8; ++bit) {
      const unsigned set = __ballot_sync(~0u, digit >> bit & 1);
      alike &= digit >> bit & 1 ? set : ~set;
    }
    rank[k] = before[warp][digit] + __popc(alike & ((1u << lane) - 1));
    __syncwarp();
    if (alike >> lane == 1) before[warp][digit] = rank[k] + 1;
    __syncwarp();
  }
  __syncthreads();
  unsigned in_tile = 0, unused;
  for (unsigned w = 0; w < WARPS; ++w) in_tile += before[w][digit_owned];
  unsigned start = sum_before(in_tile, unused);
  to_global[digit_owned] = sum_before(in_all_tiles, unused) + in_earlier_tiles - start;
  for (unsigned w = 0; w < WARPS; ++w) {
    const unsigned in_warp = before[w][digit_owned];
    before[w][digit_owned] = start;
    start += in_warp;
  }
  __syncthreads();
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k)
    if (first + 32 * k < count) ordered[before[warp][own[k] >> shift & 255] + rank[k]] = {own[k], own_value[k]};
  __syncthreads();
  for (unsigned i = threadIdx.x; i < min(TILE, count - blockIdx.x * TILE); i += DIGITS) {
    const uint2 pair = ordered[i];
    const unsigned to = to_global[pair.x >> shift & 255] + i;
    out_keys[to] = pair.x;
    out_values[to] = pair.y;
  }
}

// For a short batch, one launch in place of twelve: each thread counts the pairs that come before its own.
__global__ void sort_by_counting(const unsigned* __restrict__ keys, const unsigned* __restrict__ values, unsigned count,
                                 unsigned* __restrict__ out_keys, unsigned* __restrict__ out_values) {
  const unsigned own = blockIdx.x * blockDim.x + threadIdx.x;
  if (own >= count) return;
  const unsigned key = keys[own];
  unsigned before = 0;
#pragma unroll 16
  for (unsigned i = 0; i < count; ++i) before += keys[i] < key || (keys[i] == key && i < own);
  out_keys[before] = key;
  out_values[before] = values[own];
}
