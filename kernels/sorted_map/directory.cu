// A table from a key's leading bits to where the keys with that prefix start. It stands in for the tree's levels.
// A prefix has 16 bits or more, so a search needs only the keys' low halves, and reads half as much.
#include "index.cuh"

using Suffix = unsigned short;

// Suffixes are read eight at a time. Where more than CROWDED keys share a prefix, they are bisected first.
constexpr unsigned OCTET = 8, CROWDED = 32, MISSING = ~0u;

// A thread for each prefix. The entry after the last is the map's size.
__global__ void build_directory(const unsigned* __restrict__ keys, const unsigned* __restrict__ index,
                                const unsigned* size, unsigned capacity, unsigned shift, unsigned* starts) {
  const unsigned prefix = blockIdx.x * blockDim.x + threadIdx.x;
  starts[prefix] = lower_bound(keys, index, *size, capacity, prefix << shift);
  if (prefix == 0) starts[gridDim.x * blockDim.x] = *size;
}

// A bit for each of eight suffixes that equals this one.
__device__ inline unsigned matches(uint4 octet, Suffix suffix) {
  const unsigned pairs[] = {octet.x, octet.y, octet.z, octet.w};
  unsigned bits = 0;
#pragma unroll
  for (unsigned k = 0; k < OCTET; ++k) bits |= (Suffix(pairs[k / 2] >> k % 2 * 16) == suffix) << k;
  return bits;
}

struct Answer {
  unsigned value;
  bool found;
};

struct Directory {
  const unsigned *__restrict__ starts, *__restrict__ values;
  const Suffix* __restrict__ suffixes;
  unsigned shift;

  __device__ unsigned position_of(unsigned key) const {
    unsigned begin = __ldg(starts + (key >> shift)), end = __ldg(starts + (key >> shift) + 1);
    while (end - begin > CROWDED) {
      const unsigned middle = begin + (end - begin) / 2;
      (__ldg(suffixes + middle) <= Suffix(key) ? begin : end) = middle;
    }
    for (unsigned at = begin / OCTET * OCTET; at < end; at += 2 * OCTET) {
      const uint4* octets = reinterpret_cast<const uint4*>(suffixes + at);
      const uint4 first = __ldg(octets), second = at + OCTET < end ? __ldg(octets + 1) : uint4{};
      const unsigned own = (1u << min(end - at, 2 * OCTET)) - (1u << (max(begin, at) - at));
      const unsigned hits = own & (matches(first, key) | matches(second, key) << OCTET);
      if (hits) return at + __ffs(hits) - 1;
    }
    return MISSING;
  }

  __device__ Answer look_up(unsigned key) const {
    const unsigned position = position_of(key);
    return {position != MISSING ? __ldg(values + position) : 0, position != MISSING};
  }
};

__global__ void get_by_prefix(Directory map, const unsigned* __restrict__ wanted, unsigned count, unsigned* out,
                              bool* found) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const Answer answer = map.look_up(wanted[i]);
  out[i] = answer.value, found[i] = answer.found;
}
