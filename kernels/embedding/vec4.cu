// A thread for every four elements, moved as one float4: a quarter of the instructions,
// and four times the bytes in flight for each warp.
__global__ void vec4(const int* __restrict__ indices, const float* __restrict__ table, float* __restrict__ out,
                     unsigned tokens, unsigned vocab, unsigned dim) {
  const size_t thread = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const unsigned quads = (dim + 3) / 4, token = thread / quads, column = thread % quads * 4;
  if (token >= tokens) return;
  const unsigned row = indices[token];  // a negative index becomes a large one
  const float* from = table + size_t(row) * dim + column;
  float* to = out + size_t(token) * dim + column;
  if (dim % 4 == 0) {
    *reinterpret_cast<float4*>(to) = row < vocab ? *reinterpret_cast<const float4*>(from) : float4{};
  } else {  // rows are not aligned
    for (unsigned i = 0; i < 4 && column + i < dim; ++i) to[i] = row < vocab ? from[i] : 0.0f;
  }
}
