// The kernels that kernelrank itself runs around a variant.

// Holds the stream until the host has queued everything that is to be timed. The time limit is what keeps a
// variant that waits for the GPU from deadlocking; flags[1] tells the host that it was reached.
extern "C" __global__ void kernelrank_block(unsigned long long flags_address, unsigned long long limit_ns) {
  volatile int* flags = reinterpret_cast<volatile int*>(flags_address);
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  while (flags[0] == 0) {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (now - start > limit_ns) {
      flags[1] = 1;
      return;
    }
  }
}

// Sets flags[2] if two buffers differ in any byte.
extern "C" __global__ void kernelrank_differs(const void* left, const void* right, unsigned long long bytes,
                                              unsigned long long flags_address) {
  const size_t first = blockIdx.x * size_t(blockDim.x) + threadIdx.x, stride = size_t(gridDim.x) * blockDim.x;
  const size_t words = (size_t(left) | size_t(right)) % 16 == 0 ? bytes / 16 : 0;
  unsigned difference = 0;
  for (size_t i = first; i < words; i += stride) {
    const uint4 a = static_cast<const uint4*>(left)[i], b = static_cast<const uint4*>(right)[i];
    difference |= (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w);
  }
  for (size_t i = words * 16 + first; i < bytes; i += stride)
    difference |= static_cast<const unsigned char*>(left)[i] ^ static_cast<const unsigned char*>(right)[i];
  if (__syncthreads_or(difference) && threadIdx.x == 0) reinterpret_cast<volatile int*>(flags_address)[2] = 1;
}

// Passes a buffer of zeros through L2. The share `written` of the blocks, spread evenly, write, and the others read.
extern "C" __global__ void kernelrank_fill(unsigned long long zeros_address, float written) {
  uint4* own = reinterpret_cast<uint4*>(zeros_address) + blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  const bool writes = int((blockIdx.x + 1) * written) > int(blockIdx.x * written);
  if (writes || __ldcg(own).x != 0) *own = make_uint4(0, 0, 0, 0);
}

// Separates one sweep point from the next in Nsight Compute's list of launches.
extern "C" __global__ void kernelrank_mark() {}

extern "C" __global__ void kernelrank_copy(const float4* __restrict__ from, float4* __restrict__ to) {
  const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  to[i] = from[i];
}

// Reads 16 bytes `reads` times a thread, past L1, from a buffer of zeros whose length is a power of two.
extern "C" __global__ void kernelrank_reread(float4* zeros, unsigned count, int reads) {
  const unsigned first = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x + 256;
  float sum = 0;
#pragma unroll 8
  for (int read = 0; read < reads; ++read) {
    const float4 value = __ldcg(zeros + ((first + read * stride) & (count - 1)));
    sum += value.x + value.y + value.z + value.w;
  }
  if (sum != 0) zeros->x = sum;  // never, but the compiler cannot know
}

// 2 * 16 * steps operations a thread, in chains that do not wait for each other.
extern "C" __global__ void kernelrank_fma(float* out, float factor, int steps) {
  float chains[16];
#pragma unroll
  for (int c = 0; c < 16; ++c) chains[c] = threadIdx.x + c;
#pragma unroll 16
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int c = 0; c < 16; ++c) chains[c] = fmaf(chains[c], factor, 1.0f);
  }
  float sum = 0;
#pragma unroll
  for (int c = 0; c < 16; ++c) sum += chains[c];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
