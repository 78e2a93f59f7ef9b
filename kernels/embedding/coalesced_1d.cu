// A thread for each output element. Neighbouring threads touch neighbouring addresses,
// so a warp reads and writes 128 contiguous bytes.
__global__ void coalesced_1d(const int* __restrict__ indices, const float* __restrict__ table, float* __restrict__ out,
                             unsigned tokens, unsigned vocab, unsigned dim) {
  const size_t element = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const unsigned token = element / dim, column = element % dim;
  if (token >= tokens) return;
  const unsigned row = indices[token];  // a negative index becomes a large one
  out[size_t(token) * dim + column] = row < vocab ? table[size_t(row) * dim + column] : 0.0f;
}
