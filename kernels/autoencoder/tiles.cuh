// Convolutions through shared-memory tiles of 8×8 pixels. Blocks are 8 × 8 pixels × 4 channels, or 16 × 16 channels.
#pragma once

constexpr int TILE = 8, HALO = TILE + 2, CHUNK = 16, CHANNELS = 4, THREADS = 256;

// CHUNK channels of a tile, with a border of one pixel. Neighbouring threads read neighbouring addresses.
__device__ inline void stage(float (*tile)[HALO * HALO + 1], const float* x, int first, int channels, int side, int top,
                             int left, int thread) {
  for (int i = thread; i < CHUNK * HALO * HALO; i += THREADS) {
    const int c = i / (HALO * HALO), row = top + i / HALO % HALO - 1, column = left + i % HALO - 1;
    const bool inside = first + c < channels && row >= 0 && row < side && column >= 0 && column < side;
    tile[c][i % (HALO * HALO)] = inside ? x[((first + c) * side + row) * side + column] : 0;
  }
}

// This thread's output. Backwards, it is the same convolution with the weights transposed and turned round.
template <bool BACKWARDS>
__device__ float convolve_tile(const float* x, const float* weights, int from, int to, int side) {
  __shared__ float tile[CHUNK][HALO * HALO + 1], taps[CHANNELS][CHUNK][9];
  const int thread = (threadIdx.z * TILE + threadIdx.y) * TILE + threadIdx.x;
  float sum = 0;
  for (int first = 0; first < from; first += CHUNK) {
    stage(tile, x, first, from, side, blockIdx.y * TILE, blockIdx.x * TILE, thread);
    for (int i = thread; i < CHANNELS * CHUNK * 9; i += THREADS) {
      const int o = blockIdx.z * CHANNELS + i / (CHUNK * 9), c = first + i / 9 % CHUNK, tap = i % 9;
      (&taps[0][0][0])[i] =
          o < to && c < from ? weights[BACKWARDS ? (c * to + o) * 9 + 8 - tap : (o * from + c) * 9 + tap] : 0;
    }
    __syncthreads();
    for (int c = 0; c < min(CHUNK, from - first); ++c)
      for (int tap = 0; tap < 9; ++tap)
        sum += tile[c][(threadIdx.y + tap / 3) * HALO + threadIdx.x + tap % 3] * taps[threadIdx.z][c][tap];
    __syncthreads();
  }
  return sum;
}

__device__ inline int own_channel() { return blockIdx.z * CHANNELS + threadIdx.z; }

__device__ inline int own_output(int side) {
  return (own_channel() * side + blockIdx.y * TILE + threadIdx.y) * side + blockIdx.x * TILE + threadIdx.x;
}

__global__ void input_gradient(const float* dy, const float* weights, float* dx, int inputs, int outputs, int side) {
  const float sum = convolve_tile<true>(dy, weights, outputs, inputs, side);
  if (own_channel() < inputs) dx[own_output(side)] = sum;
}

// A thread for each pair of channels and all nine taps. blockIdx.z divides the tiles.
__global__ void weight_gradient(const float* x, const float* dy, float* gradient, int inputs, int outputs, int side) {
  __shared__ float of_x[CHUNK][HALO * HALO + 1], of_dy[CHUNK][HALO * HALO + 1];
  const int thread = threadIdx.y * CHUNK + threadIdx.x, across = side / TILE;
  float sums[9] = {};
  for (int tile = blockIdx.z; tile < across * across; tile += gridDim.z) {
    stage(of_x, x, blockIdx.x * CHUNK, inputs, side, tile / across * TILE, tile % across * TILE, thread);
    stage(of_dy, dy, blockIdx.y * CHUNK, outputs, side, tile / across * TILE, tile % across * TILE, thread);
    __syncthreads();
    for (int pixel = 0; pixel < TILE * TILE; ++pixel) {
      const int at = pixel / TILE * HALO + pixel % TILE;
#pragma unroll
      for (int tap = 0; tap < 9; ++tap)
        sums[tap] += of_dy[threadIdx.y][at + HALO + 1] * of_x[threadIdx.x][at + tap / 3 * HALO + tap % 3];
    }
    __syncthreads();
  }
  const int c = blockIdx.x * CHUNK + threadIdx.x, o = blockIdx.y * CHUNK + threadIdx.y;
#pragma unroll
  for (int tap = 0; tap < 9; ++tap)
    if (c < inputs && o < outputs) atomicAdd(gradient + (o * inputs + c) * 9 + tap, sums[tap]);
}
