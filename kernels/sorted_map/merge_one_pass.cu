// A merge that needs no lookups before it. A block takes a tile of the map and the batch together, looks the batch's
// keys up in shared memory, and drops every pair whose key comes again. Earlier blocks tell it where to write.
#include "block.cuh"
#include "index.cuh"

constexpr unsigned BLOCK = 512, ITEMS = 16, TILE = BLOCK * ITEMS, WORDS = TILE / 32, NOWHERE = ~0u;

// A tile's count of dropped pairs, with a mark above it that says what it covers. Zero is not known yet.
using Tally = unsigned long long;
constexpr Tally OWN = 1ull << 32, WITH_ALL_BEFORE = 2ull << 32;

// How many of the batch's pairs come before each tile. Of two equal keys, the map's comes first.
__global__ void one_pass_split(const unsigned* keys, const unsigned* size, const unsigned* batch_keys, unsigned count,
                               unsigned tiles, unsigned* splits, Tally* tallies) {
  const unsigned tile = blockIdx.x * blockDim.x + threadIdx.x;
  if (tile > tiles) return;
  const unsigned before = min(tile * TILE, *size + count);
  splits[tile] = bisect(before - min(before, *size), min(before, count),
                        [=](unsigned j) { return batch_keys[j] < keys[before - 1 - j]; });
  tallies[tile] = 0;
}

// By one warp, which waits for earlier blocks. Like CUB's scan, it counts on blocks being started in order.
__device__ inline unsigned dropped_before(volatile Tally* tallies, unsigned own) {
  unsigned sum = 0, complete = 0;
  for (int tile = blockIdx.x - 1 - threadIdx.x; !complete; tile -= 32) {
    Tally tally;
    do tally = tile < 0 ? WITH_ALL_BEFORE : Tally(tallies[tile]);
    while (__any_sync(~0u, !tally));
    complete = __ballot_sync(~0u, tally >= WITH_ALL_BEFORE);
    sum += warp_sum(complete & ((1u << threadIdx.x) - 1) ? 0 : unsigned(tally));
  }
  if (threadIdx.x == 0) tallies[blockIdx.x] = WITH_ALL_BEFORE | (sum + own);
  return sum;
}

// Of 32 places in the merged tile.
struct __align__(16) Marks {
  unsigned from_batch, dropped, from_batch_before, dropped_before;
};

__global__ void __launch_bounds__(BLOCK, 2)
    merge_one_pass(const unsigned* __restrict__ keys, const unsigned* __restrict__ values, const unsigned* size,
                   const unsigned* __restrict__ batch_keys, const unsigned* __restrict__ batch_values, unsigned count,
                   const unsigned* splits, Tally* tallies, unsigned* __restrict__ out_keys,
                   unsigned* __restrict__ out_values, unsigned* __restrict__ index, unsigned* new_size,
                   unsigned capacity) {
  __shared__ unsigned held[TILE], dropped_earlier;  // the map's keys, and then the batch's
  __shared__ Marks marks[WORDS];
  const unsigned total = *size + count, start = min(blockIdx.x * TILE, total), length = min(TILE, total - start);
  const unsigned first = splits[blockIdx.x], added = splits[blockIdx.x + 1] - first, olds = length - added;
  const auto source = [=](const unsigned* of_map, const unsigned* of_batch, unsigned i) {
    return i < olds ? of_map + (start - first + i) : of_batch + (first + i - olds);
  };
  unsigned own[ITEMS], routes[ITEMS];
  if (threadIdx.x * 32 < olds)  // the values are read once their order is known
    asm volatile("prefetch.global.L2 [%0];" ::"l"(source(values, batch_values, threadIdx.x * 32)));
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK)
    own[k] = i < length ? *source(keys, batch_keys, i) : 0;
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) held[i] = own[k];
  if (threadIdx.x < WORDS) marks[threadIdx.x] = {};
  __syncthreads();

  // The first key of the next tile is looked at too, since it may replace this tile's last.
  for (unsigned j = threadIdx.x, at = first + j; j <= added && at < count; j += BLOCK, at += BLOCK) {
    const unsigned key = batch_keys[at], past = bisect(0, olds, [&](unsigned i) { return held[i] <= key; });
    const unsigned place = past + j;
    if (past && held[past - 1] == key && (at == 0 || batch_keys[at - 1] != key))
      atomicOr(&marks[(place - 1) / 32].dropped, 1u << (place - 1) % 32);
    if (j == added) break;
    atomicOr(&marks[place / 32].from_batch, 1u << place % 32);
    if (at + 1 < count && batch_keys[at + 1] == key) atomicOr(&marks[place / 32].dropped, 1u << place % 32);
  }
  __syncthreads();

  const Marks word = threadIdx.x < WORDS ? marks[threadIdx.x] : Marks{};
  unsigned both;  // two counts, of 16 bits each
  const unsigned before = sum_before<unsigned>(__popc(word.from_batch) | __popc(word.dropped) << 16, both);
  if (threadIdx.x == 0) *static_cast<volatile Tally*>(tallies + blockIdx.x) = OWN | both >> 16;
  if (threadIdx.x < WORDS) marks[threadIdx.x] = {word.from_batch, word.dropped, before & 0xffff, before >> 16};
  __syncthreads();

  // A route is where a pair is held, and above that its place in the tile's output.
  const unsigned bit = 1u << threadIdx.x % 32;
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) {
    const Marks near = marks[i / 32];
    const unsigned rank = near.from_batch_before + __popc(near.from_batch & (bit - 1));
    const unsigned from = near.from_batch & bit ? olds + rank : i - rank;
    const unsigned to = i - near.dropped_before - __popc(near.dropped & (bit - 1));
    routes[k] = i >= length || near.dropped & bit ? NOWHERE : from | to << 16;
    if (routes[k] != NOWHERE) own[k] = *source(values, batch_values, from);
  }
  if (threadIdx.x < 32) {
    const unsigned earlier = dropped_before(tallies, both >> 16);
    if (threadIdx.x == 0) dropped_earlier = earlier;
    if (threadIdx.x == 0 && blockIdx.x == gridDim.x - 1) *new_size = total - earlier - (both >> 16);
  }
  __syncthreads();

  const unsigned base = start - dropped_earlier;
  unsigned* const lowest_level = index + level_start(capacity, 1);
#pragma unroll
  for (unsigned k = 0; k < ITEMS; ++k) {
    if (routes[k] == NOWHERE) continue;
    const unsigned to = base + (routes[k] >> 16), key = held[routes[k] & 0xffff];
    __stcs(out_keys + to, key);
    __stcs(out_values + to, own[k]);
    if ((to + 1) % FANOUT == 0) lowest_level[to / FANOUT] = key;
    if ((to + 1) % (FANOUT * FANOUT) == 0) enter(index, capacity, to, key);
  }
}
