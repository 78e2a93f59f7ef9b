// Convolutions on a whole batch laid out as [pixel][channel], as matrix products whose operands are never written out.
// A block computes 128 × 128 results, a thread 8 × 8 of them in registers. blockIdx.z splits the sum, and each split
// writes a slice of its own, which the next kernel adds up. With `taps` = 1, these are plain matrix products.
#pragma once

constexpr int GEMM_TILE = 128, DEPTH = 8;

__device__ inline float4 load4(const float* at) { return *reinterpret_cast<const float4*>(at); }

// Four channels of the pixel that a tap reaches, or zeros beyond the image. `side` is a power of two.
__device__ inline float4 tapped(const float* x, int pixel, int tap, int channel, int channels, int side) {
  const int down = tap / 3 - 1, right = tap % 3 - 1;
  const unsigned row = (pixel >> (__ffs(side) - 1) & (side - 1)) + down, column = (pixel & (side - 1)) + right;
  return row < side && column < side ? load4(x + size_t(pixel + down * side + right) * channels + channel) : float4{};
}

// left(row, k) gives four values along k if ALONG_K, else along the rows. `right` is [depth][columns].
template <bool ALONG_K, class Left>
__device__ void multiply(Left left, const float* __restrict__ right, float* __restrict__ out, int rows, int columns,
                         int depth) {
  __shared__ __align__(16) float a[2][DEPTH][GEMM_TILE + 4], b[2][DEPTH][GEMM_TILE];
  const int steps = depth / DEPTH, begin = steps * blockIdx.z / gridDim.z * DEPTH,
            end = steps * (blockIdx.z + 1) / gridDim.z * DEPTH;
  const int top = blockIdx.x * GEMM_TILE, first_column = blockIdx.y * GEMM_TILE, warp = threadIdx.x / 32,
            lane = threadIdx.x % 32;
  const int a_row = ALONG_K ? threadIdx.x / 2 : lane * 4, a_k = ALONG_K ? threadIdx.x % 2 * 4 : warp;
  // A thread's results are four 4 × 4 squares, 64 apart, so that a warp reads neighbouring words of shared memory.
  const int own_row = (warp / 2 * 4 + lane / 8) * 4, own_column = (warp % 2 * 8 + lane % 8) * 4;
  float sums[8][8] = {};
  float4 next_a, next_b;
  const auto fetch = [&](int k) {
    next_a = top + a_row < rows ? left(top + a_row, k + a_k) : float4{};
    next_b = load4(right + size_t(k + warp) * columns + first_column + lane * 4);
  };
  fetch(begin);
  for (int k = begin, half = 0; k < end; k += DEPTH, half ^= 1) {
    if (ALONG_K) {
      a[half][a_k][a_row] = next_a.x, a[half][a_k + 1][a_row] = next_a.y;
      a[half][a_k + 2][a_row] = next_a.z, a[half][a_k + 3][a_row] = next_a.w;
    } else {
      *reinterpret_cast<float4*>(&a[half][a_k][a_row]) = next_a;
    }
    *reinterpret_cast<float4*>(&b[half][warp][lane * 4]) = next_b;
    __syncthreads();  // one is enough: the buffer that is written next was last read before the previous one
    if (k + DEPTH < end) fetch(k + DEPTH);
#pragma unroll
    for (int d = 0; d < DEPTH; ++d) {
      const float4 a0 = load4(&a[half][d][own_row]), a1 = load4(&a[half][d][own_row + 64]);
      const float4 b0 = load4(&b[half][d][own_column]), b1 = load4(&b[half][d][own_column + 64]);
      const float as[] = {a0.x, a0.y, a0.z, a0.w, a1.x, a1.y, a1.z, a1.w},
                  bs[] = {b0.x, b0.y, b0.z, b0.w, b1.x, b1.y, b1.z, b1.w};
#pragma unroll
      for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] += as[i / 8] * bs[i % 8];
    }
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int row = top + own_row + i / 4 * 64 + i % 4;
    if (row >= rows) continue;
    float4* to =
        reinterpret_cast<float4*>(out + (size_t(blockIdx.z) * rows + row) * columns + first_column + own_column);
    to[0] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
    to[16] = {sums[i][4], sums[i][5], sums[i][6], sums[i][7]};
  }
}

// With nine taps, `channels` is a power of two.
__device__ inline void convolve(const float* x, const float* weights, float* out, int pixels, int channels, int columns,
                                int taps, int side, int depth) {
  const int shift = taps == 1 ? 30 : __ffs(channels) - 1, first_tap = taps == 1 ? 4 : 0;
  const auto left = [=](int pixel, int k) {
    return tapped(x, pixel, first_tap + (k >> shift), k & ((1 << shift) - 1), channels, side);
  };
  multiply<true>(left, weights, out, pixels, columns, depth);
}

// `weights` is [tap][input][output].
__global__ void __launch_bounds__(256, 2) conv_forward(const float* x, const float* weights, float* z, int pixels,
                                                       int inputs, int outputs, int taps, int side) {
  convolve(x, weights, z, pixels, inputs, outputs, taps, side, taps * inputs);
}

// `weights` is [tap, turned round][output][input]. `depth` leaves out the outputs that are padding.
__global__ void __launch_bounds__(256, 2) input_gradient(const float* dz, const float* weights, float* dx, int pixels,
                                                         int inputs, int outputs, int taps, int side, int depth) {
  convolve(dz, weights, dx, pixels, outputs, inputs, taps, side, depth);
}

// Gives [tap][input][output].
__global__ void __launch_bounds__(256, 2) weight_gradient(const float* x, const float* dz, float* gradient, int pixels,
                                                          int inputs, int outputs, int taps, int side) {
  const int tap = taps == 1 ? 4 : blockIdx.x * GEMM_TILE / inputs, first_row = taps == 1 ? 0 : tap * inputs;
  const auto left = [=](int row, int pixel) { return tapped(x, pixel, tap, row - first_row, inputs, side); };
  multiply<false>(left, dz, gradient, taps * inputs, outputs, pixels);
}
