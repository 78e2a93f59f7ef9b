// vec4, walking the table in column slabs of SLAB floats. One slab of every row fits in L2, so a row that is asked
// for again is not read from memory again. Stores are marked as streaming, so that they do not push it out.
__global__ void slabs(const int* __restrict__ indices, const float* __restrict__ table, float* __restrict__ out,
                      unsigned tokens, unsigned vocab, unsigned dim) {
  // Blocks start in the order of x, then y, so all tokens pass through one slab before the next begins.
  const size_t thread = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const unsigned token = thread / (SLAB / 4), column = blockIdx.y * SLAB + thread % (SLAB / 4) * 4;
  if (token >= tokens || column >= dim) return;
  const unsigned row = indices[token];  // a negative index becomes a large one
  const float* from = table + size_t(row) * dim + column;
  float* to = out + size_t(token) * dim + column;
  if (dim % 4 == 0) {
    __stcs(reinterpret_cast<float4*>(to), row < vocab ? *reinterpret_cast<const float4*>(from) : float4{});
  } else {  // rows are not aligned
    for (unsigned i = 0; i < 4 && column + i < dim; ++i) to[i] = row < vocab ? from[i] : 0.0f;
  }
}
