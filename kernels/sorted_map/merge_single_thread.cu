// The merge as it is written for a CPU, in one thread.
__global__ void merge_single_thread(const unsigned* __restrict__ keys, const unsigned* __restrict__ values,
                                    const unsigned* size, const unsigned* __restrict__ fresh_keys,
                                    const unsigned* __restrict__ fresh_values, const unsigned* new_size,
                                    unsigned* __restrict__ out_keys, unsigned* __restrict__ out_values) {
  const unsigned olds = *size, news = *new_size - olds;
  for (unsigned a = 0, b = 0; a + b < olds + news;) {
    const bool old_first = b == news || (a < olds && keys[a] < fresh_keys[b]);
    out_keys[a + b] = old_first ? keys[a] : fresh_keys[b];
    out_values[a + b] = old_first ? values[a] : fresh_values[b];
    ++(old_first ? a : b);
  }
}
