// CIFAR-10's binary batches: for each image a label byte, and then 32 × 32 bytes of red, of green and of blue.
#pragma once
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

constexpr int IMAGE = 3 * 32 * 32, RECORD = IMAGE + 1, FILES = 5, RECORDS_IN_FILE = 10000;

inline void read_images(const std::filesystem::path& path, std::vector<float>& pixels, size_t expected = 0) {
  std::ifstream file(path, std::ios::binary);
  if (!file || !std::filesystem::is_regular_file(path))
    throw std::runtime_error(path.string() + ": is missing or cannot be read");
  const std::vector<unsigned char> bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.empty() || bytes.size() % RECORD || bytes.size() < expected * RECORD)
    throw std::runtime_error(path.string() + ": is truncated, at " + std::to_string(bytes.size()) +
                             " bytes. Unpack it again");
  for (size_t i = 0; i < bytes.size(); ++i)
    if (i % RECORD) pixels.push_back(bytes[i] / 255.0f);
}

// A folder with the five whole training batches, or one file of any number of records.
inline std::vector<float> read_data(const std::filesystem::path& path) {
  std::vector<float> pixels;
  if (!std::filesystem::is_directory(path))
    read_images(path, pixels);
  else
    for (int i = 1; i <= FILES; ++i)
      read_images(path / ("data_batch_" + std::to_string(i) + ".bin"), pixels, RECORDS_IN_FILE);
  return pixels;
}
