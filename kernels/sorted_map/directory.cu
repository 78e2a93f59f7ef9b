// A table from a key's leading bits to the first node of keys that can hold it. It stands in for the tree's levels.
#include "index.cuh"

// Where keys crowd under one prefix, the tree is asked after so many nodes.
constexpr unsigned MOST_NODES = 3;

// A thread for each prefix.
__global__ void build_directory(const unsigned* __restrict__ keys, const unsigned* __restrict__ index,
                                const unsigned* size, unsigned capacity, unsigned shift, unsigned* directory) {
  const unsigned prefix = blockIdx.x * blockDim.x + threadIdx.x;
  directory[prefix] = lower_bound(keys, index, *size, capacity, prefix << shift) / FANOUT;
}

// The keys of a node that are below `key`, plus 32 or more if one equals it. Four lanes read it together.
__device__ inline unsigned rank_in_node(const unsigned* __restrict__ keys, unsigned node, unsigned key) {
  const unsigned lane = threadIdx.x % 4;
  unsigned below = 0, equal = 0;  // four counts, a byte each
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const unsigned wanted = __shfl_sync(~0u, key, k, 4);
    const uint4 part = reinterpret_cast<const uint4*>(keys)[__shfl_sync(~0u, node, k, 4) * 4 + lane];
    below |= ((part.x < wanted) + (part.y < wanted) + (part.z < wanted) + (part.w < wanted)) << 8 * k;
    equal |= (part.x == wanted || part.y == wanted || part.z == wanted || part.w == wanted) << 8 * k;
  }
  unsigned both = below + 32 * equal;
  both += __shfl_xor_sync(~0u, both, 1);
  both += __shfl_xor_sync(~0u, both, 2);
  return both >> 8 * lane & 255;
}

struct Answer {
  unsigned value;
  bool found;
};

struct Directory {
  const unsigned *__restrict__ keys, *__restrict__ values, *__restrict__ index, *__restrict__ size, *__restrict__ nodes;
  unsigned capacity, shift;

  // Every thread of the warp must call it.
  __device__ Answer look_up(unsigned key) const {
    unsigned node = __ldg(nodes + (key >> shift)), rank = rank_in_node(keys, node, key);
    for (unsigned seen = 1; __any_sync(~0u, rank == FANOUT); ++seen) {
      node = seen < MOST_NODES ? node + (rank == FANOUT) : lower_bound(keys, index, *size, capacity, key) / FANOUT;
      rank = rank_in_node(keys, node, key);
    }
    const unsigned position = node * FANOUT + rank % 32;
    const bool found = rank >= 32 && position < *size;
    return {found ? __ldg(values + position) : 0, found};
  }
};

__global__ void get_by_prefix(Directory map, const unsigned* __restrict__ wanted, unsigned count, unsigned* out,
                              bool* found) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const Answer answer = map.look_up(i < count ? wanted[i] : 0);
  if (i < count) out[i] = answer.value, found[i] = answer.found;
}
