// What the peers on CUB and Thrust share: temporary memory that costs no allocation, a lookup, and a batch's sort.
#pragma once
#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <cub/device/device_radix_sort.cuh>
#include <stdexcept>

// Hands out a scratch buffer piece by piece. It also serves Thrust as an allocator.
struct Arena {
  using value_type = char;
  char* next;
  size_t bytes_left;
  cudaStream_t stream;

  char* allocate(size_t bytes) {
    bytes = (bytes + 255) / 256 * 256;
    if (bytes > bytes_left) throw std::runtime_error("the scratch buffer is too small");
    bytes_left -= bytes;
    return (next += bytes) - bytes;
  }
  void deallocate(char*, size_t) {}

  unsigned* words(size_t count) { return reinterpret_cast<unsigned*>(allocate(count * sizeof(unsigned))); }
  auto policy() { return thrust::cuda::par_nosync(*this).on(stream); }

  // A function of CUB's is called twice: for the size of its temporary memory, and then with that memory.
  // A copy of the arena lends it, since later work on the stream may have it again.
  template <class Call>
  void run(Call call) {
    size_t bytes = 0;
    call(nullptr, bytes);
    const cudaError_t status = call(Arena(*this).allocate(bytes), bytes);
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
  }

  template <class Work>
  void for_each(unsigned count, Work work) {
    thrust::for_each_n(policy(), thrust::counting_iterator<unsigned>(0), count, work);
  }
};

struct Lookup {
  int position;  // of the first entry that is not less than the key
  bool present;
};

__device__ inline Lookup look_up(const unsigned* map_keys, int entries, unsigned key) {
  const int position = thrust::lower_bound(thrust::seq, map_keys, map_keys + entries, key) - map_keys;
  return {position, position < entries && map_keys[position] == key};
}

struct Pairs {
  unsigned *keys, *values;
};

// A stable sort, which passes over the keys' bits below `first_bit`.
inline Pairs sorted(Arena& arena, const unsigned* keys, const unsigned* values, int count, int first_bit = 0) {
  const Pairs out = {arena.words(count), arena.words(count)};
  arena.run([&](void* temporary, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(temporary, bytes, keys, out.keys, values, out.values, count, first_bit, 32,
                                           arena.stream);
  });
  return out;
}

// A sort by the bits from this one up takes half as long, and is order enough for searches to share the cache.
constexpr int ROUGH_FIRST_BIT = 16;

// The values are the keys' places in the batch.
inline Pairs roughly_sorted(Arena& arena, const unsigned* keys, int count) {
  unsigned* places = arena.words(count);
  arena.for_each(count, [=] __device__(unsigned i) { places[i] = i; });
  return sorted(arena, keys, places, count, ROUGH_FIRST_BIT);
}
