// One computation, reached through each feature of a launch. Both compilers take this file.
#include <cooperative_groups.h>

#include <cstdint>

#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)

namespace ops {
constexpr float HALF = 0.5f;
static __constant__ float table[4];
__constant__ float gain;

enum class Mode : char { Off, On = 4 };
struct Extent { int64_t n; };
template <class T> struct Operands : Extent { const T* x; const T* y; float a; };
struct Call { char pad; Operands<float> in; float* out; int strides[2]; Mode mode; };
struct Scale { float a; int n; };

__global__ void from_constants(const float* x, const float* y, const float* taps, float* out, int n) {
  EACH(i, n) out[i] = gain * x[i] + y[i] + (table[1] - taps[0]);
}

template <class T, int TWO>
static __global__ void with_defaults(const T* x, const T* y, T* out, int n, T share = TWO * HALF, float a = 0,
                                     const T* bias = nullptr, Scale scale = {1.f, 3}) {
  EACH(i, n) out[i] = a * x[i] + share * y[i] * scale.a + (bias ? 1 : scale.n - 3);
}

__global__ void by_members(Operands<float> in, float* out) { EACH(i, in.n) out[i] = in.a * in.x[i] + in.y[i]; }

__global__ void nested(Call call) {
  if (call.mode != Mode::On || call.strides[1] != 7) return;
  EACH(i, call.in.n) call.out[i * call.strides[0]] = call.in.a * call.in.x[i] + call.in.y[i];
}

__global__ void from_record(Scale record, const float* x, const float* y, float* out) {
  EACH(i, record.n) out[i] = record.a * x[i] + y[i];
}
}  // namespace ops

__global__ void overloaded(float a, const double* x, const double* y, double* out, int n) {}
__global__ void overloaded(float a, const float* x, const float* y, float* out, int n) {
  EACH(i, n) out[i] = a * x[i] + y[i];
}

// Each block takes `a` from its neighbour's shared memory.
__global__ void in_clusters(float a, const float* x, const float* y, float* out, int n) {
#if __CUDA_ARCH__ >= 900
  __shared__ float kept;
  auto cluster = cooperative_groups::this_cluster();
  kept = cluster.num_blocks() > 1 ? a : 0;
  cluster.sync();
  const float theirs = *cluster.map_shared_rank(&kept, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
  EACH(i, n) out[i] = theirs * x[i] + y[i];
#endif
}

// The second half reads what other blocks wrote in the first.
__global__ void in_two_halves(float a, const float* x, const float* y, float* out, float* reversed, int n) {
  EACH(i, n) reversed[n - 1 - i] = a * x[i];
  cooperative_groups::this_grid().sync();
  EACH(i, n) out[n - 1 - i] = reversed[i] + y[n - 1 - i];
}
