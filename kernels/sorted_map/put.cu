// What most merges need done with the sorted batch: overwrite the keys that are there, and collect the fresh ones.
#include "block.cuh"
#include "index.cuh"

constexpr unsigned NOT_FRESH = ~0u;

__global__ void __launch_bounds__(1024)
    overwrite_present(const unsigned* __restrict__ keys, unsigned* __restrict__ values,
                      const unsigned* __restrict__ index, const unsigned* size, unsigned capacity,
                      const unsigned* batch_keys, const unsigned* batch_values, unsigned count, unsigned* positions,
                      unsigned* fresh_in_tile) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, key = i < count ? batch_keys[i] : 0;
  const unsigned position = lower_bound(keys, index, *size, capacity, key);
  const bool wins = i < count && (i + 1 == count || batch_keys[i + 1] != key);
  const bool present = position < *size && keys[position] == key;
  if (wins && present) values[position] = batch_values[i];
  if (i < count) positions[i] = wins && !present ? position : NOT_FRESH;
  const unsigned fresh = __syncthreads_count(wins && !present);
  if (threadIdx.x == 0) fresh_in_tile[blockIdx.x] = fresh;
}

__global__ void count_fresh(unsigned* fresh_in_tile, unsigned tiles, const unsigned* size, unsigned* new_size) {
  scan_counts(fresh_in_tile, tiles);
  if (threadIdx.x == 0) *new_size = *size + fresh_in_tile[tiles];
}

// A fresh key's slot is its position in the merged array.
__global__ void collect_fresh(const unsigned* batch_keys, const unsigned* batch_values, unsigned count,
                              const unsigned* positions, const unsigned* fresh_before_tile, unsigned* fresh_keys,
                              unsigned* fresh_values, unsigned* slots) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, position = i < count ? positions[i] : NOT_FRESH;
  unsigned unused;
  const unsigned rank = fresh_before_tile[blockIdx.x] + sum_before(unsigned(position != NOT_FRESH), unused);
  if (position == NOT_FRESH) return;
  fresh_keys[rank] = batch_keys[i];
  fresh_values[rank] = batch_values[i];
  slots[rank] = position + rank;
}
