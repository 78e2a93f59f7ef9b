// The twin of double.wgsl. Its arrays fill whole blocks.
__global__ void twice(const float* __restrict__ x, float* __restrict__ out) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 four = reinterpret_cast<const float4*>(x)[i];
  reinterpret_cast<float4*>(out)[i] = {2 * four.x, 2 * four.y, 2 * four.z, 2 * four.w};
}
