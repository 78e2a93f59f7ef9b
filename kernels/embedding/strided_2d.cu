// A thread for each output element, in 16×16 blocks with x along the tokens. Neighbouring threads are a row apart,
// so a warp touches 16 rows and uses 8 bytes of each 32-byte sector.
__global__ void strided_2d(const int* __restrict__ indices, const float* __restrict__ table, float* __restrict__ out,
                           unsigned tokens, unsigned vocab, unsigned dim) {
  const unsigned token = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y * blockDim.y + threadIdx.y;
  if (token >= tokens || column >= dim) return;
  const unsigned row = indices[token];  // a negative index becomes a large one
  out[size_t(token) * dim + column] = row < vocab ? table[size_t(row) * dim + column] : 0.0f;
}
