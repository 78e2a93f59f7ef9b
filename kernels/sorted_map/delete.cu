// Deletion by compaction: a bit for each entry marks the doomed, and one pass closes the gaps and writes the index.
// The batch needs no sorting, and a key that it names twice sets the same bit twice.
#include "block.cuh"
#include "index.cuh"

constexpr unsigned BLOCK = 256, ITEMS = 4, TILE = BLOCK * ITEMS;  // a tile's marks are a word for each lane

__global__ void mark_deleted(const unsigned* __restrict__ keys, const unsigned* __restrict__ index,
                             const unsigned* size, unsigned capacity, const unsigned* doomed, unsigned count,
                             unsigned* marks) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, key = i < count ? doomed[i] : 0;
  const unsigned position = lower_bound(keys, index, *size, capacity, key);
  if (i < count && position < *size && keys[position] == key) atomicOr(marks + position / 32, 1u << position % 32);
}

// A warp for each tile and a block for each group of 32: the marks before a tile in its group, and in the whole group.
__global__ void __launch_bounds__(1024) count_marks(const unsigned* marks, unsigned* before_tile, unsigned* in_group) {
  const unsigned word = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned total;
  const unsigned before = sum_before<unsigned>(__popc(marks[word]), total);
  if (word % 32 == 0) before_tile[word / 32] = before;
  if (threadIdx.x == 0) in_group[blockIdx.x] = total;
}

__global__ void count_deleted(unsigned* in_group, unsigned groups, const unsigned* size, unsigned* new_size) {
  scan_counts(in_group, groups);
  if (threadIdx.x == 0) *new_size = *size - in_group[groups];
}

__global__ void __launch_bounds__(BLOCK)
    compact(const unsigned* __restrict__ keys, const unsigned* __restrict__ values, const unsigned* size,
            const unsigned* __restrict__ marks, const unsigned* before_tile, const unsigned* before_group,
            unsigned* __restrict__ out_keys, unsigned* __restrict__ out_values, unsigned* __restrict__ index,
            unsigned capacity) {
  const unsigned start = blockIdx.x * TILE, end = *size, lane = threadIdx.x % 32;
  unsigned key[ITEMS], value[ITEMS];
#pragma unroll
  for (unsigned k = 0, from = start + threadIdx.x; k < ITEMS; ++k, from += BLOCK)
    if (from < end) key[k] = keys[from], value[k] = values[from];
  const unsigned own_word = marks[blockIdx.x * 32 + lane],
                 earlier = before_group[blockIdx.x / 32] + before_tile[blockIdx.x];
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) {
    const unsigned word = __shfl_sync(~0u, own_word, i / 32),
                   in_earlier_words = warp_sum(lane < i / 32 ? __popc(own_word) : 0);
    if (start + i >= end || word >> lane & 1) continue;
    const unsigned to = start + i - earlier - in_earlier_words - __popc(word & ((1u << lane) - 1));
    out_keys[to] = key[k];
    out_values[to] = value[k];
    enter(index, capacity, to, key[k]);
  }
}
