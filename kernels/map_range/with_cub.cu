// CUB sorts the ranges, Thrust's binary searches find their ends, and CUB sums their lengths and copies them all in one
// call for the keys and one for the values.
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_memcpy.cuh>
#include <cub/device/device_scan.cuh>

#include "../sorted_map/in_cub.cuh"

template <class Word, class Offset>
struct At {
  Word* words;
  __host__ __device__ Word* operator()(Offset offset) const { return words + offset; }
};

struct InBytes {
  __host__ __device__ unsigned operator()(unsigned length) const { return length * sizeof(unsigned); }
};

void ranges(const unsigned* map_keys, const unsigned* map_values, const unsigned* lows, const unsigned* highs,
            long long* offsets, unsigned* keys, unsigned* values, int entries, int batch, char* scratch,
            size_t scratch_bytes, cudaStream_t stream) {
  Arena arena = {scratch, scratch_bytes, stream};
  const Pairs queries = roughly_sorted(arena, lows, batch);
  unsigned *firsts = arena.words(batch), *lengths = arena.words(batch + 1);
  arena.for_each(batch, [=] __device__(unsigned i) {
    const unsigned place = queries.values[i];
    const unsigned* first = thrust::lower_bound(thrust::seq, map_keys, map_keys + entries, queries.keys[i]);
    const unsigned* end = thrust::upper_bound(thrust::seq, map_keys, map_keys + entries, highs[place]);
    firsts[place] = first - map_keys;
    lengths[place] = end > first ? end - first : 0;
  });
  arena.run([&](void* temporary, size_t& bytes) {
    return cub::DeviceScan::ExclusiveScan(temporary, bytes, lengths, offsets, thrust::plus<long long>(), 0ll, batch + 1,
                                          stream);
  });
  long long total;  // a caller must wait for it, as the other variants do, to allocate the outputs
  cudaMemcpy(&total, offsets + batch, sizeof(total), cudaMemcpyDeviceToHost);
  const auto copy = [&](const unsigned* from, unsigned* to) {
    const auto sources = thrust::make_transform_iterator(firsts, At<const unsigned, unsigned>{from});
    const auto targets = thrust::make_transform_iterator(offsets, At<unsigned, long long>{to});
    const auto sizes = thrust::make_transform_iterator(lengths, InBytes{});
    arena.run([&](void* temporary, size_t& bytes) {
      return cub::DeviceMemcpy::Batched(temporary, bytes, sources, targets, sizes, batch, stream);
    });
  };
  copy(map_keys, keys);
  copy(map_values, values);
}
