// Deals a batch of keys onto piles by their leading PILE_BITS bits. Lookups that run together then fall into one part
// of the map, and find in L2 what their neighbours have fetched. That is one pass, where a sort takes four.
#include "block.cuh"

constexpr unsigned PILES = 1 << PILE_BITS, BLOCK = 1024, ITEMS = 8, TILE = BLOCK * ITEMS;
static_assert(PILES <= BLOCK, "each pile needs a thread");

__device__ inline unsigned pile_of(unsigned key) { return key >> (32 - PILE_BITS); }

// Reads this thread's keys and counts the tile's piles. A key's rank is its place in the tile's share of its pile.
__device__ inline void count_tile(const unsigned* __restrict__ keys, unsigned count, unsigned* in_pile,
                                  unsigned (&own)[ITEMS], unsigned (&rank)[ITEMS]) {
  const unsigned first = blockIdx.x * TILE + threadIdx.x;
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k) own[k] = first + k * BLOCK < count ? keys[first + k * BLOCK] : 0;
  if (threadIdx.x < PILES) in_pile[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k)
    if (first + k * BLOCK < count) rank[k] = atomicAdd(in_pile + pile_of(own[k]), 1);
  __syncthreads();
}

// `heights` starts at zero. `claims[tile][pile]` gets where the tile's share begins within that pile.
__global__ void __launch_bounds__(BLOCK)
    count_piles(const unsigned* __restrict__ keys, unsigned count, unsigned* heights, unsigned* claims) {
  __shared__ unsigned in_pile[PILES];
  unsigned own[ITEMS], rank[ITEMS];
  count_tile(keys, count, in_pile, own, rank);
  if (threadIdx.x < PILES)
    claims[blockIdx.x * PILES + threadIdx.x] = atomicAdd(heights + threadIdx.x, in_pile[threadIdx.x]);
}

// A tile is first ordered in shared memory, so that its share of each pile goes out in neighbouring addresses.
__global__ void __launch_bounds__(BLOCK, 2)
    deal(const unsigned* __restrict__ keys, unsigned count, const unsigned* __restrict__ heights,
         const unsigned* __restrict__ claims, unsigned* __restrict__ dealt, unsigned* __restrict__ places) {
  __shared__ unsigned in_tile[PILES], to_global[PILES], ordered[TILE];
  const bool has_pile = threadIdx.x < PILES;
  const unsigned height = has_pile ? heights[threadIdx.x] : 0;
  const unsigned claim = has_pile ? claims[blockIdx.x * PILES + threadIdx.x] : 0;
  unsigned own[ITEMS], rank[ITEMS], unused;
  count_tile(keys, count, in_tile, own, rank);
  const unsigned start = sum_before(has_pile ? in_tile[threadIdx.x] : 0, unused), below = sum_before(height, unused);
  if (has_pile) in_tile[threadIdx.x] = start, to_global[threadIdx.x] = below + claim - start;
  __syncthreads();
#pragma unroll
  for (unsigned k = 0, i = blockIdx.x * TILE + threadIdx.x; k < ITEMS; ++k, i += BLOCK) {
    if (i >= count) break;
    const unsigned slot = in_tile[pile_of(own[k])] + rank[k];
    ordered[slot] = own[k];
    places[i] = to_global[pile_of(own[k])] + slot;
  }
  __syncthreads();
  for (unsigned slot = threadIdx.x; slot < min(TILE, count - blockIdx.x * TILE); slot += BLOCK)
    dealt[to_global[pile_of(ordered[slot])] + slot] = ordered[slot];
}

// Puts the answers to the dealt keys back into the batch's order. A block takes the tile that it dealt.
__global__ void __launch_bounds__(BLOCK)
    gather(const unsigned* __restrict__ places, unsigned count, const unsigned* __restrict__ dealt_values,
           const bool* __restrict__ dealt_found, unsigned* __restrict__ values, bool* __restrict__ found) {
  const unsigned first = blockIdx.x * TILE + threadIdx.x;
  unsigned place[ITEMS], value[ITEMS];
  bool present[ITEMS];
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k) place[k] = first + k * BLOCK < count ? places[first + k * BLOCK] : 0;
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k) value[k] = dealt_values[place[k]], present[k] = dealt_found[place[k]];
#pragma unroll
  for (unsigned k = 0, i = first; k < ITEMS; ++k, i += BLOCK)
    if (i < count) values[i] = value[k], found[i] = present[k];
}
