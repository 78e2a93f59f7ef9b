// A warp looks at LOOK tokens, and copies the rows of those that are in its band.
#pragma once

constexpr unsigned WARP = 32, IN_FLIGHT = 4;  // loads that a thread issues before its first store

template <class Word>
__device__ void copy_row(const Word* __restrict__ from, Word* __restrict__ to, unsigned width, bool exists) {
  for (unsigned first = threadIdx.x; first < width; first += IN_FLIGHT * WARP) {
    Word words[IN_FLIGHT];
#pragma unroll
    for (unsigned k = 0, i = first; k < IN_FLIGHT; ++k, i += WARP) words[k] = exists && i < width ? from[i] : Word{};
#pragma unroll
    for (unsigned k = 0, i = first; k < IN_FLIGHT; ++k, i += WARP)
      if (i < width) __stcs(to + i, words[k]);
  }
}

// A block is 32 × WARPS threads, and blockIdx.y is the band.
__device__ inline unsigned first_token() { return (blockIdx.x * blockDim.y + threadIdx.y) * LOOK; }

__device__ inline void copy_band(const int* indices, const float* __restrict__ table, float* __restrict__ out,
                                 unsigned tokens, unsigned vocab, unsigned dim) {
  const unsigned first = first_token();
  const bool looks = threadIdx.x < LOOK && first + threadIdx.x < tokens;
  const unsigned own = looks ? indices[first + threadIdx.x] : 0;  // a negative index becomes a large one
  for (unsigned left = __ballot_sync(~0u, looks && own % BANDS == blockIdx.y); left; left &= left - 1) {
    const unsigned lane = __ffs(left) - 1, row = __shfl_sync(~0u, own, lane);
    const float* from = table + size_t(row) * dim;
    float* to = out + size_t(first + lane) * dim;
    if (dim % 4 == 0)
      copy_row(reinterpret_cast<const float4*>(from), reinterpret_cast<float4*>(to), dim / 4, row < vocab);
    else  // rows are not aligned
      copy_row(from, to, dim, row < vocab);
  }
}
