// Merge Path: a search along a diagonal of the merge matrix tells how many of the first d outputs come from each
// array, so every block, and in it every thread, merges its own share with no word from the others.
#include "block.cuh"

constexpr unsigned BLOCK = 256, ITEMS = 7,
                   TILE = BLOCK * ITEMS;  // ITEMS is odd, to keep threads off each other's banks

// How many of the first `diagonal` outputs come from b. The arrays share no key.
__device__ unsigned from_second(const unsigned* a, unsigned in_a, const unsigned* b, unsigned in_b, unsigned diagonal) {
  const auto is_taken = [=](unsigned j) { return b[j] < a[diagonal - 1 - j]; };
  return bisect(diagonal > in_a ? diagonal - in_a : 0, min(diagonal, in_b), is_taken);
}

__global__ void merge_path_split(const unsigned* keys, const unsigned* size, const unsigned* fresh_keys,
                                 const unsigned* new_size, unsigned tiles, unsigned* splits) {
  const unsigned tile = blockIdx.x * blockDim.x + threadIdx.x;
  if (tile <= tiles)
    splits[tile] = from_second(keys, *size, fresh_keys, *new_size - *size, min(tile * TILE, *new_size));
}

__global__ void __launch_bounds__(BLOCK)
    merge_path(const unsigned* __restrict__ keys, const unsigned* __restrict__ values,
               const unsigned* __restrict__ fresh_keys, const unsigned* __restrict__ fresh_values,
               const unsigned* new_size, const unsigned* splits, unsigned* __restrict__ out_keys,
               unsigned* __restrict__ out_values) {
  __shared__ unsigned tile_keys[TILE], tile_values[TILE], source[TILE];
  const unsigned start = blockIdx.x * TILE;
  if (start >= *new_size) return;
  const unsigned length = min(TILE, *new_size - start), first_fresh = splits[blockIdx.x];
  const unsigned news = splits[blockIdx.x + 1] - first_fresh, olds = length - news;
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) {
    if (i >= length) break;
    tile_keys[i] = *(i < olds ? keys + (start - first_fresh + i) : fresh_keys + (first_fresh + i - olds));
    tile_values[i] = *(i < olds ? values + (start - first_fresh + i) : fresh_values + (first_fresh + i - olds));
  }
  __syncthreads();
  const unsigned diagonal = min(threadIdx.x * ITEMS, length);
  unsigned b = olds + from_second(tile_keys, olds, tile_keys + olds, news, diagonal), a = diagonal - (b - olds);
  for (unsigned i = diagonal; i < min(diagonal + ITEMS, length); ++i)
    source[i] = b == length || (a < olds && tile_keys[a] < tile_keys[b]) ? a++ : b++;
  __syncthreads();
  for (unsigned i = threadIdx.x; i < length; i += BLOCK) {
    out_keys[start + i] = tile_keys[source[i]];
    out_values[start + i] = tile_values[source[i]];
  }
}
