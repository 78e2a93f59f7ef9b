// The host side of the tiled and fused variants: every image goes through the network alone, and the gradients add up.
#pragma once
#include "train.cuh"

class ImageByImage : public Model {
  const int batch;
  float *x[6], *z[5], *y[5], *delta = allocate(256 * 32 * 32), *upstream = allocate(256 * 32 * 32);
  const dim3 pixels_by_channels{8, 8, 4}, channel_pairs{16, 16};

  void forward(int i) {
    const auto& [inputs, outputs, side, then, weights, bias, of_weights, of_bias] = layers[i];
    const dim3 grid(side / 8, side / 8, blocks(outputs, 4));
    const int elements = outputs * side * side;
#if FUSED
    conv_forward<<<grid, pixels_by_channels, 0, stream>>>(x[i], weights, bias, y[i], inputs, outputs, side,
                                                          then != Then::NOTHING);
#else
    conv_forward<<<grid, pixels_by_channels, 0, stream>>>(x[i], weights, z[i], inputs, outputs, side);
    add_bias<<<blocks(elements), BLOCK, 0, stream>>>(z[i], bias, side * side);
    if (then != Then::NOTHING) relu_forward<<<blocks(elements), BLOCK, 0, stream>>>(z[i], y[i]);
#endif
    if (then == Then::POOL) pool_forward<<<blocks(elements / 4), BLOCK, 0, stream>>>(y[i], x[i + 1], side / 2);
    if (then == Then::UPSAMPLE) upsample_forward<<<blocks(elements), BLOCK, 0, stream>>>(y[i], x[i + 1], side);
  }

  void backward(int i) {
    const auto& [inputs, outputs, side, then, weights, bias, of_weights, of_bias] = layers[i];
    const int elements = outputs * side * side;
    if (then == Then::POOL) pool_backward<<<blocks(elements / 4), BLOCK, 0, stream>>>(y[i], upstream, delta, side / 2);
    if (then == Then::UPSAMPLE) upsample_backward<<<blocks(elements), BLOCK, 0, stream>>>(upstream, delta, side);
    if (then != Then::NOTHING) relu_backward<<<blocks(elements), BLOCK, 0, stream>>>(y[i], delta);
    bias_gradient<<<outputs, BLOCK, 0, stream>>>(delta, of_bias, side * side);
    const dim3 pairs(blocks(inputs, 16), blocks(outputs, 16), side * side / 64),
        grid(side / 8, side / 8, blocks(inputs, 4));
    weight_gradient<<<pairs, channel_pairs, 0, stream>>>(x[i], delta, of_weights, inputs, outputs, side);
    if (i) input_gradient<<<grid, pixels_by_channels, 0, stream>>>(delta, weights, upstream, inputs, outputs, side);
  }

 public:
  explicit ImageByImage(int batch) : batch(batch) {
    for (int i = 0; i < 5; ++i) {
      const int pixels = layers[i].side * layers[i].side;
      x[i] = allocate(layers[i].inputs * pixels);
      y[i] = allocate(layers[i].outputs * pixels);
      z[i] = FUSED || layers[i].then == Then::NOTHING ? y[i] : allocate(layers[i].outputs * pixels);
    }
  }

  void step(const float* images) {
    clear();
    for (int image = 0; image < batch; ++image) {
      require(cudaMemcpyAsync(x[0], images + image * IMAGE, IMAGE * sizeof(float), cudaMemcpyHostToDevice, stream));
      for (int i = 0; i < 5; ++i) forward(i);
      mse_loss<<<blocks(FUSED ? IMAGE / 4 : IMAGE), BLOCK, 0, stream>>>(y[4], x[0], delta, 1.0f / (batch * IMAGE),
                                                                        loss);
      for (int i = 4; i >= 0; --i) backward(i);
    }
    update();
  }
};
