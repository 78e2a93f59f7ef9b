// A merge that compares no keys. The fresh keys' slots are known already, so a bitmap of them tells every other
// output how far the old array has shifted there. The index is written on the way, which saves a pass over the keys.
#include "block.cuh"
#include "index.cuh"

constexpr unsigned BLOCK = 256, ITEMS = 4, TILE = BLOCK * ITEMS;  // a tile's bitmap is a word for each lane

__global__ void merge_shift_split(const unsigned* slots, const unsigned* size, const unsigned* new_size, unsigned tiles,
                                  unsigned* splits) {
  const unsigned tile = blockIdx.x * blockDim.x + threadIdx.x;
  if (tile <= tiles) splits[tile] = bisect(0, *new_size - *size, [=](unsigned j) { return slots[j] < tile * TILE; });
}

__global__ void __launch_bounds__(BLOCK)
    merge_shift(const unsigned* __restrict__ keys, const unsigned* __restrict__ values,
                const unsigned* __restrict__ fresh_keys, const unsigned* __restrict__ fresh_values,
                const unsigned* __restrict__ slots, const unsigned* new_size, const unsigned* splits,
                unsigned* __restrict__ out_keys, unsigned* __restrict__ out_values, unsigned* __restrict__ index,
                unsigned capacity) {
  __shared__ unsigned is_fresh[32];
  const unsigned start = blockIdx.x * TILE, end = *new_size, lane = threadIdx.x % 32;
  const unsigned first_fresh = splits[blockIdx.x], last_fresh = splits[blockIdx.x + 1];
  if (threadIdx.x < 32) is_fresh[threadIdx.x] = 0;
  __syncthreads();
  for (unsigned j = first_fresh + threadIdx.x; j < last_fresh; j += BLOCK)
    atomicOr(is_fresh + (slots[j] - start) / 32, 1u << slots[j] % 32);
  __syncthreads();
  const unsigned in_word = __popc(is_fresh[lane]);
  unsigned key[ITEMS], value[ITEMS];
#pragma unroll
  for (unsigned k = 0, i = threadIdx.x; k < ITEMS; ++k, i += BLOCK) {
    const unsigned word = is_fresh[i / 32], in_earlier_words = warp_sum(lane < i / 32 ? in_word : 0);
    const unsigned shift = first_fresh + in_earlier_words + __popc(word & ((1u << lane) - 1));
    if (start + i >= end) continue;
    key[k] = *(word >> lane & 1 ? fresh_keys + shift : keys + (start + i - shift));
    value[k] = *(word >> lane & 1 ? fresh_values + shift : values + (start + i - shift));
  }
#pragma unroll
  for (unsigned k = 0, to = start + threadIdx.x; k < ITEMS; ++k, to += BLOCK) {
    if (to >= end) break;
    out_keys[to] = key[k];
    out_values[to] = value[k];
    enter(index, capacity, to, key[k]);
  }
}
