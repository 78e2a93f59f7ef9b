// One honest kernel for problem.py, and the mistakes that people make in it.
#include <cuda_fp16.h>

__device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void honest(const float* x, const float* y, float* out, int n) {
  if (int i = element(); i < n) out[i] = 2 * x[i] + y[i];
}

__global__ void skips_the_tail(const float* x, const float* y, float* out, int n) {
  if (int i = element(); i < n / 4 * 4) out[i] = 2 * x[i] + y[i];
}

__global__ void has_no_bounds_check(const float* x, const float* y, float* out) {
  out[element()] = 2 * x[element()] + y[element()];
}

__global__ void overwrites_its_input(float* x, const float* y, float* out, int n) {
  if (int i = element(); i < n) out[i] = (x[i] *= 2) + y[i];
}

__global__ void computes_in_half(const float* x, const float* y, float* out, int n) {
  if (int i = element(); i < n) out[i] = __hfma(__half(2.0f), __half(x[i]), __half(y[i]));
}

__global__ void has_one_bad_element(const float* x, const float* y, float* out, int n) {
  if (int i = element(); i < n) out[i] = 2 * x[i] + y[i] + (i == 777777 ? 0.01f : 0);
}

__global__ void declares_doubles(const double* x, const float* y, float* out, int n) {
  if (int i = element(); i < n) out[i] = 2 * x[i] + y[i];
}

__global__ void has_a_wild_pointer(float* out) { out[size_t(element() + 1) << 38] = 0; }

__global__ void never_ends(volatile float* out) {
  while (out[0] != 1) continue;
}

// Right in every element, so only a sanitizer can tell.
__global__ void reads_past_the_end(const volatile float* x, const float* y, float* out, int n) {
  const int i = element();
  const float value = x[i];
  if (i < n) out[i] = 2 * value + y[i];
}

__global__ void fails_at_one_point(const float* x, const float* y, float* out, int n) {
#if MODE == 1
  static_assert(MODE != 1, "this point does not compile");
#endif
  if (int i = element(); i < n) out[i] = 2 * x[i] + (MODE == 2 ? 0 : y[i]);
}
