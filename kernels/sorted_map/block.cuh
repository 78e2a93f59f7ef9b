// Sums over a block, and searches of a sorted array by one thread.
#pragma once

__device__ inline unsigned warp_sum(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(~0u, value);
#else
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
#endif
}

// The sum of the values of all earlier threads. Every thread of the block must call it.
template <class T>
__device__ T sum_before(T value, T& total) {
  __shared__ T of_warps[32];
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const auto through_lane = [lane](T sum) {
    for (unsigned distance = 1; distance < 32; distance *= 2) {
      const T earlier = __shfl_up_sync(~0u, sum, distance);
      if (lane >= distance) sum += earlier;
    }
    return sum;
  };
  const T in_warp = through_lane(value);
  __syncthreads();  // an earlier call may still be reading
  if (lane == 31) of_warps[warp] = in_warp;
  __syncthreads();
  const T warps = through_lane(lane < blockDim.x / 32 ? of_warps[lane] : T(0));
  total = __shfl_sync(~0u, warps, 31);
  return __shfl_sync(~0u, warps, warp) - of_warps[warp] + in_warp - value;
}

// The first position in [low, high) at which `is_before` is false; `high` if there is none.
template <class Predicate>
__device__ unsigned bisect(unsigned low, unsigned high, Predicate is_before) {
  while (low < high) {
    const unsigned middle = low + (high - low) / 2;
    if (is_before(middle))
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Turns `length` counts into the sums before each, and stores their total after them. One block does it.
template <class T>
__device__ void scan_counts(T* counts, unsigned length) {
  T carry = 0, total;
  for (unsigned start = 0, i = threadIdx.x; start < length; start += blockDim.x, i += blockDim.x) {
    const T before = sum_before(i < length ? counts[i] : T(0), total);
    if (i < length) counts[i] = carry + before;
    carry += total;
  }
  if (threadIdx.x == 0) counts[length] = carry;
}
