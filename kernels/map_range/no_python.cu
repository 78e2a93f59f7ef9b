// many_ranges' scan and copy, launched from C++. The wait for the total puts the host's time on the clock, and on a
// small batch that is most of it. There is no index: a range's start is bisected for, and its end lies a few steps on.
#include "../sorted_map/range.cu"

constexpr unsigned WIDE_BLOCK = 1024;

__global__ void __launch_bounds__(WIDE_BLOCK)
    bisect_ranges(const unsigned* __restrict__ keys, unsigned size, const unsigned* lows, const unsigned* highs,
                  unsigned count, unsigned* firsts, Offset* offsets, Offset* in_block) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned first = 0, end = 0;
  if (i < count) {
    const unsigned low = lows[i], high = highs[i];
    first = bisect(0, size, [=](unsigned at) { return keys[at] < low; });
    unsigned reach = FANOUT;
    while (reach < size - first && keys[first + reach] <= high) reach *= 2;
    end = bisect(first, first + min(reach, size - first), [=](unsigned at) { return keys[at] <= high; });
  }
  note_range(first, end - first, count, firsts, offsets, in_block);
}

void ranges(const unsigned* map_keys, const unsigned* map_values, const unsigned* lows, const unsigned* highs,
            Offset* offsets, unsigned* keys, unsigned* values, int entries, int batch, unsigned* firsts,
            Offset* in_block, cudaStream_t stream) {
  const unsigned blocks = (batch + WIDE_BLOCK - 1) / WIDE_BLOCK;
  bisect_ranges<<<blocks, WIDE_BLOCK, 0, stream>>>(map_keys, entries, lows, highs, batch, firsts, offsets, in_block);
  scan_ranges<<<1, WIDE_BLOCK, 0, stream>>>(in_block, blocks);
  finish_offsets<<<blocks, WIDE_BLOCK, 0, stream>>>(offsets, batch, in_block);
  Offset total;  // a caller must wait for it, as the other variants do, to allocate the outputs
  cudaMemcpy(&total, offsets + batch, sizeof(total), cudaMemcpyDeviceToHost);
  const unsigned tiles = total / TILE + 1;
  copy_ranges<<<tiles, BLOCK, 0, stream>>>(map_keys, map_values, firsts, offsets, batch, total, keys, values);
}
