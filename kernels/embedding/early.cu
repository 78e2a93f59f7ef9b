// warp_bands, started while the kernel before it still runs, which hides the launch and the wait for the indices.
// This needs Hopper.
#include "warp_bands.cuh"

__global__ void __launch_bounds__(WARP * WARPS, 1)
    early(const int* indices, const float* table, float* out, unsigned tokens, unsigned vocab, unsigned dim) {
  asm volatile("griddepcontrol.launch_dependents;");
  // Nothing may be read before the wait, since the other kernel may write it. But L2 stays right whoever writes.
  if (threadIdx.x == 0 && first_token() < tokens)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(indices + first_token()));
  asm volatile("griddepcontrol.wait;" ::: "memory");
  copy_band(indices, table, out, tokens, vocab, dim);
}

void embedding(const int* indices, const float* table, float* out, unsigned tokens, unsigned vocab, unsigned dim,
               cudaStream_t stream) {
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const dim3 grid((tokens + LOOK * WARPS - 1) / (LOOK * WARPS), BANDS), block(WARP, WARPS);
  const cudaLaunchConfig_t config = {grid, block, 0, stream, &overlap, 1};
  cudaLaunchKernelEx(&config, early, indices, table, out, tokens, vocab, dim);
}
