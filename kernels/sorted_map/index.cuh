// A sorted array of keys under a static search tree with 16 entries, 64 bytes, to a node.
//
// Entry i of level l is the last key of node i on the level below; level 0 is the keys themselves. On every level the
// node that holds the end is padded with the largest key. A search counts entries *below* its key, so padding is never
// counted, and the largest key stays usable.
#pragma once

constexpr unsigned FANOUT = 16, LEVELS = 8, PADDING = ~0u;

// The highest level comes first. Each has room for its entries at this capacity and for a node of padding.
__device__ inline unsigned level_start(unsigned capacity, unsigned level) {
  return (2 * unsigned(size_t(capacity) >> (4 * level + 4)) & ~15u) + 32 * (LEVELS - level);
}

// Call this for every key that is written, or at least for the last of each node.
__device__ inline void enter(unsigned* index, unsigned capacity, unsigned position, unsigned key) {
  for (unsigned level = 1, end = position + 1; end % FANOUT == 0; ++level) {
    end /= FANOUT;
    index[level_start(capacity, level) + end - 1] = key;
  }
}

// The number of keys below `key`. Every thread of the warp must call it. Four lanes read a node together, which makes
// one memory transaction of it, and they walk their four keys side by side to overlap the latencies.
__device__ inline unsigned lower_bound(const unsigned* __restrict__ keys, const unsigned* __restrict__ index,
                                       unsigned size, unsigned capacity, unsigned key) {
  const unsigned lane = threadIdx.x % 4;
  unsigned wanted[4], node[4] = {}, own = 0;
#pragma unroll
  for (int k = 0; k < 4; ++k) wanted[k] = __shfl_sync(~0u, key, k, 4);
  for (int level = (31 - __clz(size | 1)) / 4; level >= 0; --level) {
    const uint4* nodes = reinterpret_cast<const uint4*>(level ? index + level_start(capacity, level) : keys);
    unsigned below = 0;  // four counts, a byte each
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const uint4 part = nodes[node[k] * 4 + lane];
      below |= ((part.x < wanted[k]) + (part.y < wanted[k]) + (part.z < wanted[k]) + (part.w < wanted[k])) << 8 * k;
    }
    below += __shfl_xor_sync(~0u, below, 1);
    below += __shfl_xor_sync(~0u, below, 2);
#pragma unroll
    for (int k = 0; k < 4; ++k) node[k] = node[k] * FANOUT + (below >> 8 * k & 255);
    own = own * FANOUT + (below >> 8 * lane & 255);
  }
  return own;
}
