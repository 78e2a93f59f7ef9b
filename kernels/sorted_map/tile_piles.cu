// Piles that stay within their tile of the batch, so that none has to be counted first, and all copies are coalesced.
// The lookups go through the first pile of every tile, then through the second, and so on.
#include "block.cuh"
#include "directory.cu"

constexpr unsigned PILES = 1 << PILE_BITS, BLOCK = 1024, ITEMS = 8, TILE = BLOCK * ITEMS;
// A warp more than a pile has on average, so that nearly every pile takes one turn.
constexpr unsigned SEARCHERS = TILE / PILES + 32;
// The threads that a multiprocessor holds. Registers are rationed so that all are used.
constexpr unsigned RESIDENT = __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 ? 2048 : 1024;

// `places` gets each key's place in its tile, and `starts[tile]` where each pile begins there, and where the last ends.
__global__ void __launch_bounds__(BLOCK, 2)
    deal_tiles(const unsigned* __restrict__ keys, unsigned count, unsigned* __restrict__ dealt,
               unsigned short* __restrict__ places, unsigned* __restrict__ starts) {
  __shared__ unsigned in_pile[PILES + 1], ordered[TILE];
  const unsigned first = blockIdx.x * TILE, length = min(TILE, count - first);
  unsigned own[ITEMS], rank[ITEMS], unused;
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) own[k] = i < length ? keys[first + i] : 0;
  if (threadIdx.x <= PILES) in_pile[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK)
    if (i < length) rank[k] = atomicAdd(in_pile + (own[k] >> (32 - PILE_BITS)), 1);
  __syncthreads();
  const unsigned start = sum_before(threadIdx.x < PILES ? in_pile[threadIdx.x] : 0, unused);
  if (threadIdx.x <= PILES) in_pile[threadIdx.x] = starts[blockIdx.x * (PILES + 1) + threadIdx.x] = start;
  __syncthreads();
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) {
    if (i >= length) break;
    const unsigned place = in_pile[own[k] >> (32 - PILE_BITS)] + rank[k];
    ordered[place] = own[k];
    places[first + i] = place;
  }
  __syncthreads();
  for (unsigned i = threadIdx.x; i < length; i += BLOCK) dealt[first + i] = ordered[i];
}

// The grid is tiles × piles. Each key gives way to its value.
__global__ void __launch_bounds__(SEARCHERS, RESIDENT / SEARCHERS)
    search_piles(Directory map, const unsigned* __restrict__ starts, unsigned* dealt, bool* dealt_found) {
  const unsigned* bounds = starts + blockIdx.x * (PILES + 1) + blockIdx.y;
  const unsigned first = blockIdx.x * TILE, end = first + bounds[1];
  for (unsigned i = first + bounds[0] + threadIdx.x; i < end; i += SEARCHERS) {
    const Answer answer = map.look_up(dealt[i]);
    dealt[i] = answer.value, dealt_found[i] = answer.found;
  }
}

__global__ void __launch_bounds__(BLOCK, 2)
    gather_tiles(const unsigned short* __restrict__ places, unsigned count, const unsigned* __restrict__ dealt,
                 const bool* __restrict__ dealt_found, unsigned* __restrict__ values, bool* __restrict__ found) {
  __shared__ uint4 held[TILE / 4];
  __shared__ uint2 held_found[BLOCK];
  const unsigned first = blockIdx.x * TILE, length = min(TILE, count - first);
  unsigned place[ITEMS];
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) place[k] = i < length ? places[first + i] : 0;
#pragma unroll
  for (unsigned i = threadIdx.x; i < TILE / 4; i += BLOCK) held[i] = reinterpret_cast<const uint4*>(dealt + first)[i];
  held_found[threadIdx.x] = reinterpret_cast<const uint2*>(dealt_found + first)[threadIdx.x];
  __syncthreads();
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) {
    if (i >= length) break;
    values[first + i] = reinterpret_cast<unsigned*>(held)[place[k]];
    found[first + i] = reinterpret_cast<bool*>(held_found)[place[k]];
  }
}
