// A sum in two kernels. Both add atomically, so the order differs from run to run.
__global__ void partial_sums(const float* x, float* partial, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(partial + i % 256, x[i]);
}

__global__ void final_sum(const float* partial, float* total) { atomicAdd(total, partial[threadIdx.x]); }
