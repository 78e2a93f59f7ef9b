// Many ranges in one call: find their ends, sum their lengths, and copy. Both ends of a range are inclusive.
#include "block.cuh"
#include "index.cuh"

using Offset = long long;
constexpr unsigned BLOCK = 256, TILE = 8 * BLOCK;

// By every thread of a block, each with one range. Offsets count from the block's first range until they are finished.
__device__ inline void note_range(unsigned first, unsigned length, unsigned count, unsigned* firsts, Offset* offsets,
                                  Offset* in_block) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  Offset total;
  const Offset before = sum_before<Offset>(length, total);
  if (i < count) firsts[i] = first, offsets[i] = before;
  if (threadIdx.x == 0) in_block[blockIdx.x] = total;
}

__global__ void __launch_bounds__(1024)
    locate_ranges(const unsigned* __restrict__ keys, const unsigned* __restrict__ index, const unsigned* size,
                  unsigned capacity, const unsigned* lows, const unsigned* highs, unsigned count, unsigned* firsts,
                  Offset* offsets, Offset* in_block) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, low = i < count ? lows[i] : 1,
                 high = i < count ? highs[i] : 0;
  const unsigned first = lower_bound(keys, index, *size, capacity, low);
  unsigned end = lower_bound(keys, index, *size, capacity, high);
  end += end < *size && keys[end] == high;
  note_range(first, low <= high ? end - first : 0, count, firsts, offsets, in_block);
}

__global__ void scan_ranges(Offset* in_block, unsigned blocks) { scan_counts(in_block, blocks); }

__global__ void finish_offsets(Offset* offsets, unsigned count, const Offset* before_block) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) offsets[i] += before_block[blockIdx.x];
  if (i == 0) offsets[count] = before_block[gridDim.x];
}

// The work is divided by output and not by range, so one long range is as fast as many short ones.
__global__ void __launch_bounds__(BLOCK)
    copy_ranges(const unsigned* __restrict__ keys, const unsigned* __restrict__ values,
                const unsigned* __restrict__ firsts, const Offset* __restrict__ offsets, unsigned count, Offset room,
                unsigned* __restrict__ out_keys, unsigned* __restrict__ out_values) {
  __shared__ unsigned ends[2];
  const Offset start = Offset(blockIdx.x) * TILE, end = min(start + TILE, min(room, offsets[count]));
  if (start >= end) return;
  const auto range_of = [=](Offset output, unsigned low, unsigned high) {
    return bisect(low, high, [=](unsigned range) { return offsets[range + 1] <= output; });
  };
  if (threadIdx.x < 2) ends[threadIdx.x] = range_of(threadIdx.x ? end - 1 : start, 0, count);
  __syncthreads();
  for (Offset output = start + threadIdx.x; output < end; output += BLOCK) {
    const unsigned range = range_of(output, ends[0], ends[1]), from = firsts[range] + (output - offsets[range]);
    out_keys[output] = keys[from];
    out_values[output] = values[from];
  }
}
