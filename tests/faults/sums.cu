// Faults in a reduction.
__global__ void warp_for_a_row(const float* x, float* out, int columns) {
  const size_t row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  float sum = 0;
#pragma unroll 8
  for (int column = threadIdx.x % 32; column < columns; column += 32) sum += x[row * columns + column];
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) out[row] = sum;
}

__global__ void thread_for_a_row(const float* x, float* out, int columns) {
  const size_t row = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int column = 0; column < columns; ++column) sum += x[row * columns + column];  // uncoalesced
  out[row] = sum;
}

__global__ void one_thread_adds(const float* x, float* out, int columns) {
  __shared__ float parts[256], total;
  float sum = 0;
  for (int column = threadIdx.x; column < columns; column += 256) sum += x[size_t(blockIdx.x) * columns + column];
  parts[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
#pragma unroll 1
    for (int other = 1; other < 256; ++other) sum += parts[other];
    total = sum;
  }
  __syncthreads();  // barrier_wait
  if (threadIdx.x == 255) out[blockIdx.x] = total;
}
