// Lookups. A missing key gives found = false and the value 0.
#include "block.cuh"
#include "index.cuh"

__device__ void answer(const unsigned* keys, const unsigned* values, unsigned size, unsigned position, unsigned key,
                       unsigned* value, bool* found) {
  const bool present = position < size && keys[position] == key;
  *value = present ? values[position] : 0;
  *found = present;
}

__global__ void get_binary(const unsigned* __restrict__ keys, const unsigned* __restrict__ values, const unsigned*,
                           const unsigned* size, unsigned, const unsigned* wanted, unsigned count, unsigned* out,
                           bool* found) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const unsigned key = wanted[i], position = bisect(0, *size, [=](unsigned at) { return keys[at] < key; });
  answer(keys, values, *size, position, key, out + i, found + i);
}

__global__ void get_indexed(const unsigned* __restrict__ keys, const unsigned* __restrict__ values,
                            const unsigned* __restrict__ index, const unsigned* size, unsigned capacity,
                            const unsigned* wanted, unsigned count, unsigned* out, bool* found) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, key = i < count ? wanted[i] : 0;
  const unsigned position = lower_bound(keys, index, *size, capacity, key);
  if (i < count) answer(keys, values, *size, position, key, out + i, found + i);
}
