// A histogram, with its atomics in global memory or in each block's own.
__global__ void clear(int* out) { out[threadIdx.x] = 0; }

__global__ void in_global(const int* x, int* out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const int value = x[i];
    atomicAdd(out + value, 1);  // atomic_contention
  }
}

__global__ void in_shared(const int4* x, int* out, int n) {
  __shared__ int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n / 4; i += gridDim.x * blockDim.x) {
    const int4 values = x[i];
    atomicAdd(own + values.x, 1), atomicAdd(own + values.y, 1);
    atomicAdd(own + values.z, 1), atomicAdd(own + values.w, 1);
  }
  __syncthreads();
  atomicAdd(out + threadIdx.x, own[threadIdx.x]);
}
