// One pass over an output and its reference, in float64. Types are told apart at run time, so one cubin serves all.

enum Type { FLOAT64, FLOAT32, FLOAT16, BFLOAT16 };

__device__ double value_at(const void* array, int type, size_t i) {
  if (type == FLOAT64) return static_cast<const double*>(array)[i];
  if (type == FLOAT32) return static_cast<const float*>(array)[i];
  const unsigned short bits = static_cast<const unsigned short*>(array)[i];
  if (type == BFLOAT16) return __uint_as_float(unsigned(bits) << 16);
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}

// Each warp leaves its largest error, or infinity if one of its elements is beyond its limit or is not finite.
extern "C" __global__ void kernelrank_error(const void* got, int got_type, const void* expected, int expected_type,
                                            const void* movement, int movement_type, unsigned long long count,
                                            double relative, double absolute, double scale, double* by_warp) {
  const size_t first = blockIdx.x * size_t(blockDim.x) + threadIdx.x, stride = size_t(gridDim.x) * blockDim.x;
  double largest = 0;
  for (size_t i = first; i < count; i += stride) {
    const double want = value_at(expected, expected_type, i), size = fabs(want);
    const double distance = fabs(value_at(got, got_type, i) - want);
    const double limit = relative * size + absolute + (movement ? value_at(movement, movement_type, i) : 0);
    if (!(distance - limit <= 0)) largest = __longlong_as_double(0x7ff0000000000000);
    else if (distance > largest * (size + scale)) largest = distance / (size + scale);
  }
  for (int lanes = 16; lanes; lanes /= 2) largest = fmax(largest, __shfl_xor_sync(~0u, largest, lanes));
  if (threadIdx.x % 32 == 0) by_warp[first / 32] = largest;
}

// Each warp leaves the sum of its elements' squares.
extern "C" __global__ void kernelrank_squares(const void* values, int type, unsigned long long count, double* by_warp) {
  const size_t first = blockIdx.x * size_t(blockDim.x) + threadIdx.x, stride = size_t(gridDim.x) * blockDim.x;
  double sum = 0;
  for (size_t i = first; i < count; i += stride) {
    const double value = value_at(values, type, i);
    sum += value * value;
  }
  for (int lanes = 16; lanes; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  if (threadIdx.x % 32 == 0) by_warp[first / 32] = sum;
}

// `census` starts as {0, count, 0}, and ends as the number of true elements, the first of them and the last.
extern "C" __global__ void kernelrank_census(const bool* mask, unsigned long long count, unsigned long long* census) {
  const size_t stride = size_t(gridDim.x) * blockDim.x;
  unsigned long long found = 0, first = 0, last = 0;
  for (size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x; i < count; i += stride)
    if (mask[i]) first = found++ ? first : i, last = i;
  if (found) atomicAdd(census, found), atomicMin(census + 1, first), atomicMax(census + 2, last);
}
