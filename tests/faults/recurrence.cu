// Faults in arithmetic and in the shape of a launch.
template <int STEPS>
__device__ float by_cases(float value, int which) {
  if (which == 0) {
    _Pragma("unroll 64") for (int step = 0; step < STEPS; ++step) value = value * 0.999f + 0.001f;  // divergence
  } else if (which == 1) {
    _Pragma("unroll 64") for (int step = 0; step < STEPS; ++step) value = value * -0.998f + 0.002f;  // divergence
  } else if (which == 2) {
    _Pragma("unroll 64") for (int step = 0; step < STEPS; ++step) value = value * 0.997f + 0.003f;  // divergence
  } else {
    _Pragma("unroll 64") for (int step = 0; step < STEPS; ++step) value = value * -0.996f + 0.004f;  // divergence
  }
  return value;
}

template <int STEPS>
__global__ void branching(const float* x, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = by_cases<STEPS>(x[i], i % 4);
}

// With Real = double, it is what a literal without its f does.
template <class Real>
__device__ float by_table(float value, int which, int steps) {
  const Real factor = which == 0 ? 0.999 : which == 1 ? -0.998 : which == 2 ? 0.997 : -0.996;
  const Real term = Real(0.001) * (which + 1);
#pragma unroll 64
  for (int step = 0; step < steps; ++step) value = value * factor + term;  // double_precision
  return value;
}

template <class Real>
__global__ void selecting(const float* x, float* out, int n, int steps) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    out[i] = by_table<Real>(x[i], i % 4, steps);
}

__global__ void one_at_a_time(const float* x, float* out, int n) {
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const float value = x[i];  // latency_bound
    out[i] = by_table<float>(value, i % 4, 1);
  }
}

__global__ void four_at_a_time(const float4* x, float4* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 v = x[i];
  out[i] = {by_table<float>(v.x, 0, 1), by_table<float>(v.y, 1, 1), by_table<float>(v.z, 2, 1),
            by_table<float>(v.w, 3, 1)};
}
