// CUB sorts the queries, so that neighbouring threads search along the same path. Thrust's binary search finds each,
// and its answer goes back to the query's own place.
#include "../sorted_map/in_cub.cuh"

void get(const unsigned* map_keys, const unsigned* map_values, const unsigned* keys, unsigned* values, bool* found,
         int entries, int batch, char* scratch, size_t scratch_bytes, cudaStream_t stream) {
  Arena arena = {scratch, scratch_bytes, stream};
  const Pairs queries = roughly_sorted(arena, keys, batch);
  arena.for_each(batch, [=] __device__(unsigned i) {
    const unsigned key = queries.keys[i], place = queries.values[i];
    const int position = thrust::lower_bound(thrust::seq, map_keys, map_keys + entries, key) - map_keys;
    const bool present = position < entries && map_keys[position] == key;
    values[place] = present ? map_values[position] : 0;
    found[place] = present;
  });
}
