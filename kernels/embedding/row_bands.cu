// Walks the table in BANDS bands of whole rows. A block looks at BLOCK tokens and copies only those whose row is in
// its band, so repeated rows hit L2 as with slabs, while memory still sees whole rows and not 256-byte pieces.
constexpr unsigned IN_FLIGHT = 4;  // loads that a thread issues before its first store

template <class Word>
__device__ void copy_rows(const uint2* wanted, unsigned count, const Word* __restrict__ table, Word* __restrict__ out,
                          unsigned vocab, unsigned width) {
  for (unsigned first = threadIdx.x; first < count * width; first += IN_FLIGHT * BLOCK) {
    Word words[IN_FLIGHT];
#pragma unroll
    for (unsigned k = 0, i = first; k < IN_FLIGHT; ++k, i += BLOCK) {
      const unsigned row = i < count * width ? wanted[i / width].y : vocab;
      words[k] = row < vocab ? table[size_t(row) * width + i % width] : Word{};
    }
#pragma unroll
    for (unsigned k = 0, i = first; k < IN_FLIGHT; ++k, i += BLOCK)
      if (i < count * width) __stcs(out + size_t(wanted[i / width].x) * width + i % width, words[k]);
  }
}

__global__ void __launch_bounds__(BLOCK)
    row_bands(const int* __restrict__ indices, const float* __restrict__ table, float* __restrict__ out,
              unsigned tokens, unsigned vocab, unsigned dim) {
  __shared__ uint2 wanted[BLOCK];  // token and row
  __shared__ unsigned count;
  const unsigned token = blockIdx.x * BLOCK + threadIdx.x;
  const unsigned row = token < tokens ? indices[token] : 0;  // a negative index becomes a large one
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  // Bands interleave, so that frequent tokens, which have low ids, spread over all of them.
  if (token < tokens && row % BANDS == blockIdx.y) wanted[atomicAdd(&count, 1)] = {token, row};
  __syncthreads();
  if (dim % 4 == 0)
    copy_rows(wanted, count, reinterpret_cast<const float4*>(table), reinterpret_cast<float4*>(out), vocab, dim / 4);
  else  // rows are not aligned
    copy_rows(wanted, count, table, out, vocab, dim);
}
