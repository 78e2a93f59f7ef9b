// Keeping the index true after the keys have changed.
#include "index.cuh"

// A thread for each node of keys.
__global__ void build_index(const unsigned* keys, unsigned* index, const unsigned* size, unsigned capacity) {
  const size_t last = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) * FANOUT + FANOUT - 1;
  if (last < *size) enter(index, capacity, last, keys[last]);
}

// One block of FANOUT × LEVELS threads.
__global__ void pad_index(unsigned* keys, unsigned* index, const unsigned* size, unsigned capacity) {
  const unsigned level = threadIdx.y, end = *size >> 4 * level, slot = end / FANOUT * FANOUT + threadIdx.x;
  if (slot >= end) (level ? index + level_start(capacity, level) : keys)[slot] = PADDING;
}
