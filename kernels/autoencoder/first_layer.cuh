// The first layer has three input channels, too few for a matrix product. A thread takes one output channel, and a
// block a band of one image. ReLU and pooling are fused in, so the layer's 32 × 32 × 256 output is never written.
#pragma once

constexpr int BANDS = 8, BAND_ROWS = 16 / BANDS;  // pooled rows
constexpr unsigned char NOT_ACTIVE = 4;           // in place of the corner that a pool chose

// A row has 32 pixels and their border, and is padded so that it can be read four floats at a time.
constexpr int PITCH = 36;
using Band = float[3][2 * BAND_ROWS + 2][PITCH];

__device__ inline void stage_band(Band& band, const float* images) {
  for (int i = threadIdx.x; i < sizeof(Band) / sizeof(float); i += blockDim.x) {
    const int channel = i / PITCH / (2 * BAND_ROWS + 2);
    const unsigned row = blockIdx.x % BANDS * 2 * BAND_ROWS + i / PITCH % (2 * BAND_ROWS + 2) - 1,
                   column = i % PITCH - 1;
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
  __shared__ __align__(16) Band band;
  // A thread's weights are 27 floats from its neighbour's, so they go through shared memory to be read in order.
  __shared__ float ordered[256 * 27];
  for (int i = threadIdx.x; i < 256 * 27; i += 256) ordered[i] = weights[i];
  stage_band(band, images);
  float own[27];
#pragma unroll
  for (int k = 0; k < 27; ++k) own[k] = ordered[threadIdx.x * 27 + k];
  const float own_bias = bias[threadIdx.x];
  // Two pooled pixels at a time, from a window of 4 × 6 inputs in each channel that is read once.
#pragma unroll 1
  for (int first = 0; first < BAND_ROWS * 16; first += 2) {
    const float* window = &band[0][first / 16 * 2][first % 16 * 2];
    float sums[2][4];
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i / 4][i % 4] = own_bias;
#pragma unroll
    for (int line = 0; line < 3 * 4; ++line) {
      const int channel = line / 4, row = line % 4;
      const float* from = window + (channel * (2 * BAND_ROWS + 2) + row) * PITCH;
      const float4 left = *reinterpret_cast<const float4*>(from);
      const float2 right = *reinterpret_cast<const float2*>(from + 4);
      const float x[] = {left.x, left.y, left.z, left.w, right.x, right.y};
#pragma unroll
      for (int i = 0; i < 8 * 3; ++i) {
        const int down = i / 12, column = i / 3 % 4, tap_row = row - down, tap_column = i % 3;
        if (tap_row >= 0 && tap_row < 3)
          sums[down][column] += own[channel * 9 + tap_row * 3 + tap_column] * x[column + tap_column];
      }
    }
#pragma unroll
    for (int pixel = 0; pixel < 2; ++pixel) {
      float best = 0;
      unsigned char chosen = NOT_ACTIVE;
#pragma unroll
      for (int corner = 0; corner < 4; ++corner)
        if (const float sum = sums[corner / 2][2 * pixel + corner % 2]; sum > best) best = sum, chosen = corner;
      const int at = (blockIdx.x * BAND_ROWS * 16 + first + pixel) * 256 + threadIdx.x;
      pooled[at] = best;
      corners[at] = chosen;
    }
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
