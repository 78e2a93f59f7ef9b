// row_bands with a warp in place of a block. A warp looks at LOOK tokens and finds those of its band with one vote,
// so it needs no shared memory and no barrier. With one band and one token, it is a warp for each row.
#include "warp_bands.cuh"

__global__ void __launch_bounds__(WARP * WARPS, 1)
    warp_bands(const int* __restrict__ indices, const float* __restrict__ table, float* __restrict__ out,
               unsigned tokens, unsigned vocab, unsigned dim) {
  copy_band(indices, table, out, tokens, vocab, dim);
}
