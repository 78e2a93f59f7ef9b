// A whole training run on the kernels of v3_fused_tiled.
#include "../autoencoder/v3_fused_tiled.cu"
#include "image_by_image.cuh"

int main(int count, char** arguments) { return train<ImageByImage>(count, arguments); }
