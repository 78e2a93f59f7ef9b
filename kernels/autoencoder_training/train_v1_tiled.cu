// A whole training run on the kernels of v1_tiled.
#include "../autoencoder/v1_tiled.cu"
#include "image_by_image.cuh"

int main(int count, char** arguments) { return train<ImageByImage>(count, arguments); }
