// CUB sorts the batch, Thrust's binary search tells the fresh keys from those that are present, and Thrust merges the
// fresh ones with the map. The others' values are then overwritten. It keeps no index.
#include <thrust/merge.h>

#include <cub/device/device_scan.cuh>

#include "../sorted_map/in_cub.cuh"

constexpr unsigned NOWHERE = ~0u;

void put(const unsigned* map_keys, const unsigned* map_values, const unsigned* keys, const unsigned* values,
         unsigned* new_keys, unsigned* new_values, int entries, int batch, char* scratch, size_t scratch_bytes,
         cudaStream_t stream) {
  Arena arena = {scratch, scratch_bytes, stream};
  const Pairs writes = sorted(arena, keys, values, batch), fresh = {arena.words(batch), arena.words(batch)};
  unsigned *overwrites = arena.words(batch), *is_fresh = arena.words(batch + 1), *fresh_before = arena.words(batch + 1);
  arena.for_each(batch, [=] __device__(unsigned i) {
    const unsigned key = writes.keys[i];
    const auto [position, present] = look_up(map_keys, entries, key);
    const bool wins = i + 1 == batch || writes.keys[i + 1] != key;
    overwrites[i] = wins && present ? position : NOWHERE;
    is_fresh[i] = wins && !present;
  });
  arena.run([&](void* temporary, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(temporary, bytes, is_fresh, fresh_before, batch + 1, stream);
  });
  arena.for_each(batch, [=] __device__(unsigned i) {
    if (is_fresh[i]) fresh.keys[fresh_before[i]] = writes.keys[i], fresh.values[fresh_before[i]] = writes.values[i];
  });
  unsigned added;
  cudaMemcpy(&added, fresh_before + batch, sizeof(added), cudaMemcpyDeviceToHost);
  const unsigned *added_keys = fresh.keys, *added_values = fresh.values;
  thrust::merge_by_key(arena.policy(), map_keys, map_keys + entries, added_keys, added_keys + added, map_values,
                       added_values, new_keys, new_values);
  arena.for_each(batch, [=] __device__(unsigned i) {
    if (overwrites[i] != NOWHERE) new_values[overwrites[i] + fresh_before[i]] = writes.values[i];
  });
}
