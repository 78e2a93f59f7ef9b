// Host launchers as people write them: beside a main(), with an error macro and with state.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#define CHECK(call) \
  if (cudaError_t e = (call)) printf("CUDA error: %s\n", cudaGetErrorString(e)), exit(EXIT_FAILURE)

__constant__ float gain;

template <class T> __global__ void saxpy(T a, const T* x, const T* y, T* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = (a ? a : gain) * x[i] + y[i];
}

__global__ void spin(unsigned long long ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < ns);
}

static void plain(float a, const float* x, const float* y, float* out, int n, int block_size = 256) {
  saxpy<<<(n + block_size - 1) / block_size, block_size>>>(a, x, y, out, n);
}

namespace ops {
struct Shape { int n; float a; };

template <class T, int BLOCK>
cudaError_t templated(cudaStream_t stream, const Shape& shape, const T* x, const T* y, T* out, const std::string& name = "fast") {
  if (name == "fast") saxpy<T><<<(shape.n + BLOCK - 1) / BLOCK, BLOCK, 0, stream>>>(shape.a, x, y, out, shape.n);
  return cudaGetLastError();
}
}  // namespace ops

int started, planned_n;
void start(int n) { ++started, planned_n = n; }
void after_init(float a, const float* x, const float* y, float* out, int n) {
  if (started == 1 && planned_n == n) plain(a, x, y, out, n);
}

void from_constant(const float* x, const float* y, float* out, int n) { plain(0, x, y, out, n); }

void with_tensor_map(float a, float* x, const float* y, float* out, int n) {
  CUtensorMap map;
  const cuuint64_t extent = n, stride = 0;
  const cuuint32_t box = 64, step = 1;
  if (cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, x, &extent, &stride, &box, &step,
                             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS)
    plain(a, x, y, out, n);
}

void on_its_own_stream(float a, const float* x, const float* y, float* out, int n) {
  static cudaStream_t own;
  if (!own) cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
  spin<<<1, 1, 0, own>>>(500000);
  saxpy<<<(n + 255) / 256, 256, 0, own>>>(a, x, y, out, n);
}

float* ahead;
void compute_ahead(float a, const float* x, const float* y, int n) {
  CHECK(cudaMalloc(&ahead, n * sizeof(float)));
  plain(a, x, y, ahead, n);
}
void copy_it(float* out, int n) { cudaMemcpyAsync(out, ahead, n * sizeof(float), cudaMemcpyDeviceToDevice); }

void ignores_a_harmless_error(float a, const float* x, const float* y, float* out, int n) {
  cudaFuncSetAttribute(saxpy<float>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 30);
  plain(a, x, y, out, n);
}

void exits(float* out) { CHECK(cudaSetDevice(1000)); }
void throws(float* out) { throw std::runtime_error("no plan for this size"); }
cudaError_t gives_up(float* out) { return cudaErrorNotSupported; }

void defined_elsewhere();
void needs_another_file(float* out) { defined_elsewhere(); }

int main() {
  defined_elsewhere();
}
