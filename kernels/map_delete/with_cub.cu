// CUB sorts the batch, Thrust's binary search sets a bit for each doomed entry, and CUB selects the others in one pass.
// It keeps no index.
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/zip_iterator.h>

#include <cub/device/device_select.cuh>

#include "../sorted_map/in_cub.cuh"

struct Stays {
  const unsigned* marks;
  __host__ __device__ bool operator()(unsigned position) const { return !(marks[position / 32] >> position % 32 & 1); }
};

void erase(const unsigned* map_keys, const unsigned* map_values, const unsigned* keys, unsigned* new_keys,
           unsigned* new_values, int entries, int batch, char* scratch, size_t scratch_bytes, cudaStream_t stream) {
  Arena arena = {scratch, scratch_bytes, stream};
  unsigned *doomed = arena.words(batch), *marks = arena.words(entries / 32 + 1), *new_size = arena.words(1);
  cudaMemsetAsync(marks, 0, (entries / 32 + 1) * sizeof(unsigned), stream);
  arena.run([&](void* temporary, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(temporary, bytes, keys, doomed, batch, ROUGH_FIRST_BIT, 32, stream);
  });
  arena.for_each(batch, [=] __device__(unsigned i) {
    const auto [position, present] = look_up(map_keys, entries, doomed[i]);
    if (present) atomicOr(marks + position / 32, 1u << position % 32);
  });
  const auto stays = thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0), Stays{marks});
  arena.run([&](void* temporary, size_t& bytes) {
    return cub::DeviceSelect::Flagged(temporary, bytes, thrust::make_zip_iterator(map_keys, map_values), stays,
                                      thrust::make_zip_iterator(new_keys, new_values), new_size, entries, stream);
  });
}
