// Launchers that leave the work to Thrust and to cuBLAS.
#include <cublas_v2.h>
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

struct Saxpy {
  float a;
  __device__ float operator()(float x, float y) const { return a * x + y; }
};

void with_thrust(float a, const float* x, const float* y, float* out, int n) {
  thrust::transform(thrust::device, x, x + n, y, out, Saxpy{a});
}

cublasStatus_t with_cublas(cublasHandle_t handle, float a, const float* x, const float* y, float* out, int n) {
  cublasScopy(handle, n, y, 1, out, 1);
  return cublasSaxpy(handle, n, &a, x, 1, out, 1);
}
