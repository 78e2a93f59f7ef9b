// The first layer has three input channels, too few for a matrix product. A thread takes one output channel, and a
// block a band of one image. ReLU and pooling are fused in, so the layer's 32 × 32 × 256 output is never written.
#pragma once

constexpr int BANDS = 8, BAND_ROWS = 16 / BANDS;  // pooled rows
constexpr unsigned char NOT_ACTIVE = 4;           // in place of the corner that a pool chose

using Band = float[3][2 * BAND_ROWS + 2][34];

__device__ inline void stage_band(Band& band, const float* images) {
  for (int i = threadIdx.x; i < sizeof(Band) / sizeof(float); i += blockDim.x) {
    const int channel = i / 34 / (2 * BAND_ROWS + 2);
    const unsigned row = blockIdx.x % BANDS * 2 * BAND_ROWS + i / 34 % (2 * BAND_ROWS + 2) - 1, column = i % 34 - 1;
    (&band[0][0][0])[i] =
        row < 32 && column < 32 ? images[((blockIdx.x / BANDS * 3 + channel) * 32 + row) * 32 + column] : 0;
  }
  __syncthreads();
}

// The input under weight k, for one corner of a pooled pixel.
__device__ inline float under(const Band& band, int pixel, int corner, int k) {
  return band[k / 9][pixel / 16 * 2 + corner / 2 + k % 9 / 3][pixel % 16 * 2 + corner % 2 + k % 3];
}

__global__ void __launch_bounds__(256) conv_forward_first(const float* images, const float* weights, const float* bias,
                                                          float* pooled, unsigned char* corners) {
  __shared__ Band band;
  stage_band(band, images);
  float own[27];
#pragma unroll
  for (int k = 0; k < 27; ++k) own[k] = weights[threadIdx.x * 27 + k];
  for (int pixel = 0; pixel < BAND_ROWS * 16; ++pixel) {
    float best = 0;
    unsigned char chosen = NOT_ACTIVE;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      float sum = bias[threadIdx.x];
#pragma unroll
      for (int k = 0; k < 27; ++k) sum += own[k] * under(band, pixel, corner, k);
      if (sum > best) best = sum, chosen = corner;
    }
    const int at = (blockIdx.x * BAND_ROWS * 16 + pixel) * 256 + threadIdx.x;
    pooled[at] = best;
    corners[at] = chosen;
  }
}

// Only the corner that the pool chose has a gradient, which leaves a quarter of the work.
__global__ void __launch_bounds__(256)
    weight_gradient_first(const float* images, const float* upstream, const unsigned char* corners, float* of_weights,
                          float* of_bias) {
  __shared__ Band band;
  __shared__ float ordered[256 * 27];
  stage_band(band, images);
  float sums[27] = {}, bias_sum = 0;
#pragma unroll 4
  for (int pixel = 0; pixel < BAND_ROWS * 16; ++pixel) {
    const int at = (blockIdx.x * BAND_ROWS * 16 + pixel) * 256 + threadIdx.x, corner = corners[at];
    const float arriving = upstream[at], delta = corner == NOT_ACTIVE ? 0 : arriving;
    bias_sum += delta;
#pragma unroll
    for (int k = 0; k < 27; ++k) sums[k] += delta * under(band, pixel, corner % 4, k);
  }
#pragma unroll
  for (int k = 0; k < 27; ++k) ordered[threadIdx.x * 27 + k] = sums[k];
  __syncthreads();
  for (int i = threadIdx.x; i < 256 * 27; i += 256) atomicAdd(of_weights + i, ordered[i]);
  atomicAdd(of_bias + threadIdx.x, bias_sum);
}
