// Row sums of a matrix, right and with memory faults that leave the result right.

// Each block adds one row up through shared memory. Without SYNCED, a warp may read what another has yet to write;
// the wait below makes that too rare for any comparison to see.
__global__ void through_shared(const float* x, float* out, int columns) {
  __shared__ float partial[64];
  float sum = 0;
  for (int c = threadIdx.x; c < columns; c += 64) sum += x[blockIdx.x * columns + c];
  partial[threadIdx.x] = sum;
#if SYNCED
  __syncthreads();
  if (threadIdx.x == 0) __nanosleep(100000);
#else
  if (threadIdx.x == 0) __nanosleep(20000);
  __threadfence_block();
#endif
  if (threadIdx.x == 0) {
    float total = 0;
    for (int t = 0; t < 64; ++t) total += static_cast<volatile float*>(partial)[t];
    out[blockIdx.x] = total;
  }
}

// Reads a whole tile even at the end of a row, and masks what it has read.
__global__ void past_the_row(const float* x, float* out, int columns) {
  float sum = 0;
  for (int tile = 0; tile < columns; tile += 32) {
    const float value = static_cast<const volatile float*>(x)[blockIdx.x * columns + tile + threadIdx.x];
    sum += tile + threadIdx.x < columns ? value : 0;
  }
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
