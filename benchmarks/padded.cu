// The embedding with a thread for each element. Threads beyond the last element do the first ones again,
// so that a larger launch plants a known amount of extra work and still gives the right result.
__global__ void padded(const int* __restrict__ indices, const float* __restrict__ table, float* __restrict__ out,
                       unsigned tokens, unsigned dim) {
  const unsigned element = (blockIdx.x * blockDim.x + threadIdx.x) % (tokens * dim);
  out[element] = table[size_t(indices[element / dim]) * dim + element % dim];
}
