// A whole training run on the kernels of v2_fused.
#include "../autoencoder/v2_fused.cu"
#include "image_by_image.cuh"

int main(int count, char** arguments) { return train<ImageByImage>(count, arguments); }
