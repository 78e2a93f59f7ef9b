// Which tiles a persistent block or cluster takes, and in which order.
#pragma once
#include "ring.cuh"

// Tiles go down a band of this many rows before they go across, so those in work together share A and B in L2.
// Every second band goes back the other way.
constexpr int BAND_ROWS = 2048;

// Calls `work(row, column)` for each tile that falls to this block. Its cluster is BLOCKS blocks high.
template <int BLOCKS, class Work>
__device__ void for_own_tiles(int m, int n, Work work) {
  constexpr int HEIGHT = TILE_M * BLOCKS, BAND = BAND_ROWS / HEIGHT;
  const int down = (m + HEIGHT - 1) / HEIGHT, across = (n + TILE_N - 1) / TILE_N;
  for (int tile = blockIdx.x / BLOCKS; tile < down * across; tile += gridDim.x / BLOCKS) {
    const int top = tile / (BAND * across) * BAND, place = tile % (BAND * across), height = min(down - top, BAND);
    const int column = top / BAND % 2 ? across - 1 - place / height : place / height;
    work((top + place % height) * HEIGHT + blockIdx.x % BLOCKS * TILE_M, column * TILE_N);
  }
}

// The fewest blocks that finish in as many rounds as all multiprocessors would. Those that stay idle draw less power,
// which leaves more for the clock.
inline int persistent_blocks(int m, int n, int blocks_in_cluster) {
  int device, multiprocessors;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  const int tiles = tiles_in(m, TILE_M * blocks_in_cluster) * tiles_in(n, TILE_N);
  return tiles_in(tiles, tiles_in(tiles, multiprocessors / blocks_in_cluster)) * blocks_in_cluster;
}
