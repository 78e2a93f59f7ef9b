// CUB sorts the queries, so that neighbouring threads search along the same path. Thrust's binary search finds each,
// and its answer goes back to the query's own place.
#include "../sorted_map/in_cub.cuh"

void get(const unsigned* map_keys, const unsigned* map_values, const unsigned* keys, unsigned* values, bool* found,
         int entries, int batch, char* scratch, size_t scratch_bytes, cudaStream_t stream) {
  Arena arena = {scratch, scratch_bytes, stream};
  const Pairs queries = roughly_sorted(arena, keys, batch);
  arena.for_each(batch, [=] __device__(unsigned i) {
    const unsigned place = queries.values[i];
    const auto [position, present] = look_up(map_keys, entries, queries.keys[i]);
    values[place] = present ? map_values[position] : 0;
    found[place] = present;
  });
}
