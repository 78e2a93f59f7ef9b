// The training loop: trainer DATA EPOCHS BATCH WEIGHTS. Images that do not fill a last batch are left out.
#pragma once
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "model.cuh"

inline void save_weights(const Model& model, const char* path) {
  std::vector<float> weights(PARAMETERS);
  require(cudaMemcpy(weights.data(), model.parameters, PARAMETERS * sizeof(float), cudaMemcpyDeviceToHost));
  std::ofstream file(path, std::ios::binary);
  if (!file.write(reinterpret_cast<char*>(weights.data()), PARAMETERS * sizeof(float)).flush())
    throw std::runtime_error(std::string(path) + ": cannot be written");
}

template <class Trainer>
int train(int count, char** arguments) try {
  const int epochs = count == 5 ? atoi(arguments[2]) : 0, batch = count == 5 ? atoi(arguments[3]) : 0;
  if (epochs < 1 || batch < 1) throw std::runtime_error("usage: trainer DATA EPOCHS BATCH WEIGHTS");
  std::vector<float> pixels = read_data(arguments[1]);
  const int steps = pixels.size() / IMAGE / batch;
  if (!steps) throw std::runtime_error(std::string(arguments[1]) + ": holds fewer images than one batch");
  require(cudaHostRegister(pixels.data(), pixels.size() * sizeof(float), cudaHostRegisterDefault));
  Trainer trainer(batch);
  float first_loss = 0, loss = 0;
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    nvtxRangePushA("epoch");
    const auto start = std::chrono::steady_clock::now();
    require(cudaMemsetAsync(trainer.loss, 0, sizeof(float), trainer.stream));
    for (int step = 0; step < steps; ++step) trainer.step(pixels.data() + size_t(step) * batch * IMAGE);
    require(cudaMemcpy(&loss, trainer.loss, sizeof(float), cudaMemcpyDeviceToHost));
    require(cudaGetLastError());
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    nvtxRangePop();
    loss /= steps;
    first_loss = epoch == 1 ? loss : first_loss;
    printf("epoch %d: loss %.6f, %.4f s, %.1f images/s\n", epoch, loss, seconds, steps * batch / seconds);
  }
  printf("the last loss is %.4f of the first\n", loss / first_loss);
  save_weights(trainer, arguments[4]);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
