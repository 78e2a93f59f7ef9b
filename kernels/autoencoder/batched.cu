// The kernels between the matrix products of gemm.cuh, on a whole batch laid out as [pixel][channel].
//
// A 3×3 convolution after a nearest upsample meets each small pixel four times under each tap. So each small pixel is
// multiplied with each tap once, as a plain product with 9 × outputs columns, and the upsample then adds nine of those
// products up for each large pixel. That is a quarter of the arithmetic.
#include "first_layer.cuh"
#include "gemm.cuh"
#include "vectorised.cuh"

__device__ inline float sum_of_splits(const float* slices, int splits, int count, int i) {
  float sum = 0;
#pragma unroll 8
  for (int split = 0; split < splits; ++split) sum += __ldg(slices + size_t(split) * count + i);
  return sum;
}

// Where element i of [tap][input][column] lies among a layer's weights; -1 for a column of padding.
__device__ inline int weight_of(int i, int inputs, int outputs, int columns, int taps) {
  const int column = i % columns, tap = taps == 1 ? column / outputs : i / columns / inputs;
  return tap < 9 ? (column % outputs * inputs + i / columns % inputs) * 9 + tap : -1;
}

__global__ void pack_weights(const float* weights, float* forwards, float* backwards, int inputs, int outputs,
                             int columns, int taps) {
  const int i = element(), from = weight_of(i, inputs, outputs, columns, taps),
            turned = taps - 1 - i / columns / inputs;
  forwards[i] = backwards[(turned * columns + i % columns) * inputs + i / columns % inputs] =
      from < 0 ? 0 : weights[from];
}

__global__ void weight_gradient_sum(const float* slices, int splits, float* gradient, int inputs, int outputs,
                                    int columns, int taps) {
  const int to = weight_of(element(), inputs, outputs, columns, taps);
  if (to >= 0) gradient[to] = sum_of_splits(slices, splits, taps * inputs * columns, element());
}

// The grid's thread count must be a multiple of `channels`, so that a thread stays in one channel.
__global__ void bias_gradient(const float* delta, int count, int channels, float* gradient) {
  __shared__ float sums[256];
  sums[threadIdx.x] = 0;
  __syncthreads();
  float sum = 0;
  for (int i = element(); i < count; i += gridDim.x * blockDim.x) sum += delta[i];
  atomicAdd(sums + element() % channels, sum);
  __syncthreads();
  if (threadIdx.x < channels) atomicAdd(gradient + threadIdx.x, sums[threadIdx.x]);
}

// The element under one corner of pooled element i. This is the second layer's pool, whose input is 16 × 16 × 128.
__device__ inline int under_pool(int i, int corner) {
  return ((i / 1024 * 2 + corner / 2) * 16 + i / 128 % 8 * 2 + corner % 2) * 128 + i % 128;
}

__global__ void pool_forward(const float* slices, int splits, const float* bias, float* pooled,
                             unsigned char* corners) {
  float best = 0;
  unsigned char chosen = NOT_ACTIVE;
  for (int corner = 0; corner < 4; ++corner) {
    const float z = sum_of_splits(slices, splits, 4 * gridDim.x * blockDim.x, under_pool(element(), corner)) +
                    bias[element() % 128];
    if (z > best) best = z, chosen = corner;
  }
  pooled[element()] = best;
  corners[element()] = chosen;
}

__global__ void pool_backward(const float* slices, int splits, const unsigned char* corners, float* delta) {
  const float arriving = sum_of_splits(slices, splits, gridDim.x * blockDim.x, element());
  for (int corner = 0; corner < 4; ++corner)
    delta[under_pool(element(), corner)] = corner == corners[element()] ? arriving : 0;
}

__global__ void relu_forward(const float* slices, int splits, const float* bias, int channels, float* y) {
  y[element()] =
      fmaxf(sum_of_splits(slices, splits, gridDim.x * blockDim.x, element()) + bias[element() % channels], 0);
}

__global__ void relu_backward(const float* slices, int splits, const float* y, float* delta) {
  delta[element()] = y[element()] > 0 ? sum_of_splits(slices, splits, gridDim.x * blockDim.x, element()) : 0;
}

// Element (image, row, column, channel) of a large image. The last layer's are laid out as its input images are.
__device__ inline int large_element(int image, int row, int column, int channel, int channels, int side) {
  return channels == 3 ? ((image * 3 + channel) * side + row) * side + column
                       : ((image * side + row) * side + column) * channels + channel;
}

// A thread for each small pixel and channel: the grid is (channels × side × side, images).
__global__ void upsample_forward(const float* products, const float* bias, float* y, int outputs, int columns, int side,
                                 bool rectify) {
  const int o = element() % outputs, column = element() / outputs % side, row = element() / outputs / side;
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    float sum = bias[o];
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
      const unsigned r = row + ((corner / 2 + tap / 3 - 1) >> 1), c = column + ((corner % 2 + tap % 3 - 1) >> 1);
      if (r < side && c < side)
        sum += __ldg(products + ((blockIdx.y * side + r) * side + c) * columns + tap * outputs + o);
    }
    y[large_element(blockIdx.y, 2 * row + corner / 2, 2 * column + corner % 2, o, outputs, 2 * side)] =
        rectify ? fmaxf(sum, 0) : sum;
  }
}

// The grid is that of upsample_forward. Columns of padding are not written, and must hold zeros.
__global__ void upsample_backward(const float* __restrict__ delta, float* __restrict__ of_products, int outputs,
                                  int columns, int side) {
  const int o = element() % outputs, column = element() / outputs % side, row = element() / outputs / side;
  float around[4][4];
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const unsigned r = 2 * row + i / 4 - 1, c = 2 * column + i % 4 - 1;
    around[i / 4][i % 4] =
        r < 2 * side && c < 2 * side ? delta[large_element(blockIdx.y, r, c, o, outputs, 2 * side)] : 0;
  }
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int r = 2 - tap / 3, c = 2 - tap % 3;
    of_products[((blockIdx.y * side + row) * side + column) * columns + tap * outputs + o] =
        around[r][c] + around[r][c + 1] + around[r + 1][c] + around[r + 1][c + 1];
  }
}

// A block for each channel of each image.
__global__ void bias_gradient_last(const float* delta, float* gradient) {
  add_across_warp(gradient + blockIdx.x % 3, delta[element()]);
}
