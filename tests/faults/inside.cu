// Faults inside a kernel, which only counters or the compiler show. Each transposes a square matrix.
constexpr int TILE = 32;

// Healthy with PADDING 1. With 0, a column of the tile lies in one bank.
template <int PADDING, int PASSES>
__global__ void tiled(const float* __restrict__ x, float* __restrict__ out, int n) {
  __shared__ volatile float tile[TILE][TILE + PADDING];
  for (int row = threadIdx.y; row < TILE; row += blockDim.y)
    tile[row][threadIdx.x] = x[size_t(blockIdx.y * TILE + row) * n + blockIdx.x * TILE + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < TILE; row += blockDim.y) {
    float value;
    for (int pass = 0; pass < PASSES; ++pass) value = tile[threadIdx.x][row];  // bank_conflict
    out[size_t(blockIdx.x * TILE + row) * n + blockIdx.y * TILE + threadIdx.x] = value;
  }
}

__global__ void uncoalesced(const float* __restrict__ x, float* __restrict__ out, int n) {
  const size_t column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  out[column * n + row] = x[row * n + column];  // uncoalesced
}

// A warp moves a tile through 32 registers a thread, which spill if the compiler is held to fewer.
__global__ void through_registers(const volatile float* x, float* __restrict__ out, int n) {
  __shared__ float tile[TILE][TILE + 1];
  float values[TILE];
#pragma unroll
  for (int row = 0; row < TILE; ++row)
    values[row] = x[size_t(blockIdx.y * TILE + row) * n + blockIdx.x * TILE + threadIdx.x];
  __syncthreads();
#pragma unroll
  for (int row = 0; row < TILE; ++row) tile[row][threadIdx.x] = values[row];
  __syncthreads();
#pragma unroll 4
  for (int row = 0; row < TILE; ++row)
    out[size_t(blockIdx.x * TILE + row) * n + blockIdx.y * TILE + threadIdx.x] = tile[threadIdx.x][row];
}
