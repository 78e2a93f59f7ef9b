// The parameters on the GPU, and what every trainer does with them. Include a variant's kernels first.
#pragma once
#include <cmath>
#include <random>

#include "cifar.h"

inline void require(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// Zeroed, and kept until the program ends.
template <class T = float>
T* allocate(size_t count) {
  T* memory;
  require(cudaMalloc(&memory, count * sizeof(T)));
  require(cudaMemset(memory, 0, count * sizeof(T)));
  return memory;
}

constexpr int BLOCK = 256, PARAMETERS = 751875, PADDED = PARAMETERS + 1;

inline unsigned blocks(int threads, int block = BLOCK) { return (threads + block - 1) / block; }

enum class Then { POOL, UPSAMPLE, NOTHING };

struct Layer {
  int inputs, outputs, side;
  Then then;
  float *weights, *bias, *of_weights, *of_bias;
};

struct Model {
  Layer layers[5] = {{3, 256, 32, Then::POOL},
                     {256, 128, 16, Then::POOL},
                     {128, 128, 8, Then::UPSAMPLE},
                     {128, 256, 16, Then::UPSAMPLE},
                     {256, 3, 32, Then::NOTHING}};
  float *parameters = allocate(PADDED), *gradient = allocate(PADDED + 1), *squared_norm = gradient + PADDED;
  float* loss = allocate(1);  // summed over the steps of an epoch
  cudaStream_t stream;

  // Every variant starts from the same weights.
  Model() {
    require(cudaStreamCreate(&stream));
    std::mt19937 random(1);
    std::vector<float> start;
    for (Layer& layer : layers) {
      const int count = 9 * layer.inputs * layer.outputs;
      layer.weights = parameters + start.size(), layer.bias = layer.weights + count;
      layer.of_weights = gradient + start.size(), layer.of_bias = layer.of_weights + count;
      for (int i = 0; i < count; ++i)
        start.push_back((random() / 2147483648.0 - 1) * std::sqrt(6.0 / (9 * layer.inputs)));
      start.resize(start.size() + layer.outputs);
    }
    require(cudaMemcpy(parameters, start.data(), PARAMETERS * sizeof(float), cudaMemcpyHostToDevice));
  }

  void clear() { require(cudaMemsetAsync(gradient, 0, (PADDED + 1) * sizeof(float), stream)); }

  void update() {
    gradient_norm<<<BLOCK, BLOCK, 0, stream>>>(gradient, PARAMETERS, squared_norm);
    sgd_update<<<blocks(FUSED ? PADDED / 4 : PADDED), BLOCK, 0, stream>>>(parameters, gradient, PARAMETERS,
                                                                          squared_norm);
  }
};
