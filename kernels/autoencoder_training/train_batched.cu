// A whole training run on the batched kernels: one CUDA graph a step, while a second stream uploads the next batch.
#include "../autoencoder/batched.cu"
#include "train.cuh"

// A layer as a matrix product. After an upsample it has one tap, and a column for each tap of each output.
class Product : public Layer {
  const cudaStream_t stream;
  const int resident_blocks, taps, pixels;

  // Returns the number of slices that hold the result.
  template <class Kernel, class... More>
  int multiply(Kernel kernel, const float* left, const float* right, int rows, int width, int depth, bool split,
               More... more) {
    const unsigned down = blocks(rows, GEMM_TILE), across = width / GEMM_TILE;
    const int splits = split ? std::max(1, std::min<int>(resident_blocks / (down * across), depth / 64)) : 1;
    kernel<<<dim3(down, across, splits), BLOCK, 0, stream>>>(left, right, slices, pixels, inputs, columns, taps, side,
                                                             more...);
    return splits;
  }

 public:
  const int columns;
  float *const forwards, *const backwards, *const delta, *const slices;

  Product(const Layer& layer, bool upsampled, int batch, int resident_blocks, float* slices, cudaStream_t stream)
      : Layer(layer),
        stream(stream),
        resident_blocks(resident_blocks),
        taps(upsampled ? 1 : 9),
        pixels(batch * side * side / (upsampled ? 4 : 1)),
        columns(upsampled ? blocks(9 * outputs, GEMM_TILE) * GEMM_TILE : outputs),
        forwards(allocate(taps * inputs * columns)),
        backwards(allocate(taps * inputs * columns)),
        delta(allocate(size_t(pixels) * columns)),
        slices(slices) {
    side /= upsampled ? 2 : 1;
  }

  int forward(const float* x) {
    pack_weights<<<blocks(taps * inputs * columns), BLOCK, 0, stream>>>(weights, forwards, backwards, inputs, outputs,
                                                                        columns, taps);
    return multiply(conv_forward, x, forwards, pixels, columns, taps * inputs, taps > 1);
  }

  int backward(const float* x, bool split = true) {
    const int splits = multiply(weight_gradient, x, delta, taps * inputs, columns, pixels, true);
    weight_gradient_sum<<<blocks(taps * inputs * columns), BLOCK, 0, stream>>>(slices, splits, of_weights, inputs,
                                                                               outputs, columns, taps);
    const int depth = blocks(9 * outputs, DEPTH) * DEPTH;
    return multiply(input_gradient, delta, backwards, pixels, inputs, depth, split, depth);
  }
};

class Batched : public Model {
  const int batch;
  float *images = allocate(batch * IMAGE), *incoming[2] = {allocate(batch * IMAGE), allocate(batch * IMAGE)};
  cudaEvent_t arrived, consumed[2];
  cudaStream_t copier;
  cudaGraphExec_t graph;
  int turn = 0;

  cudaGraph_t record() {
    int resident;
    require(cudaDeviceGetAttribute(&resident, cudaDevAttrMultiProcessorCount, 0));
    resident *= 2;
    float* slices =
        allocate(std::max<size_t>(size_t(batch) * 64 * 9 * 256, resident * GEMM_TILE * GEMM_TILE) + 9 * 256 * 128);
    const auto product = [&](int i) { return Product(layers[i], i > 2, batch, resident, slices, stream); };
    Product second = product(1), third = product(2), fourth = product(3), fifth = product(4);
    const int wide = batch * 256 * 256, narrow = batch * 64 * 128;
    float *y1 = allocate(wide), *y2 = allocate(narrow), *y3 = allocate(narrow), *y4 = allocate(wide),
          *y5 = allocate(batch * IMAGE);
    float *delta4 = allocate(wide), *delta5 = allocate(batch * IMAGE);
    unsigned char *corners1 = allocate<unsigned char>(wide), *corners2 = allocate<unsigned char>(narrow);
    const dim3 fourth_grid(64, batch), fifth_grid(3, batch);

    require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    clear();
    conv_forward_first<<<batch * BANDS, BLOCK, 0, stream>>>(images, layers[0].weights, layers[0].bias, y1, corners1);
    int splits = second.forward(y1);
    pool_forward<<<blocks(narrow), BLOCK, 0, stream>>>(slices, splits, second.bias, y2, corners2);
    splits = third.forward(y2);
    relu_forward<<<blocks(narrow), BLOCK, 0, stream>>>(slices, splits, third.bias, third.outputs, y3);
    fourth.forward(y3);
    upsample_forward<<<fourth_grid, BLOCK, 0, stream>>>(slices, fourth.bias, y4, fourth.outputs, fourth.columns,
                                                        fourth.side, true);
    fifth.forward(y4);
    upsample_forward<<<fifth_grid, BLOCK, 0, stream>>>(slices, fifth.bias, y5, fifth.outputs, fifth.columns, fifth.side,
                                                       false);
    mse_loss<<<blocks(batch * IMAGE / 4), BLOCK, 0, stream>>>(y5, images, delta5, 1.0f / (batch * IMAGE), loss);
    bias_gradient_last<<<batch * 3, 1024, 0, stream>>>(delta5, fifth.of_bias);
    upsample_backward<<<fifth_grid, BLOCK, 0, stream>>>(delta5, fifth.delta, fifth.outputs, fifth.columns, fifth.side);
    splits = fifth.backward(y4);
    relu_backward<<<blocks(wide), BLOCK, 0, stream>>>(slices, splits, y4, delta4);
    bias_gradient<<<2 * resident, BLOCK, 0, stream>>>(delta4, wide, fourth.outputs, fourth.of_bias);
    upsample_backward<<<fourth_grid, BLOCK, 0, stream>>>(delta4, fourth.delta, fourth.outputs, fourth.columns,
                                                         fourth.side);
    splits = fourth.backward(y3);
    relu_backward<<<blocks(narrow), BLOCK, 0, stream>>>(slices, splits, y3, third.delta);
    bias_gradient<<<2 * resident, BLOCK, 0, stream>>>(third.delta, narrow, third.outputs, third.of_bias);
    splits = third.backward(y2);
    pool_backward<<<blocks(narrow), BLOCK, 0, stream>>>(slices, splits, corners2, second.delta);
    bias_gradient<<<2 * resident, BLOCK, 0, stream>>>(second.delta, 4 * narrow, second.outputs, second.of_bias);
    second.backward(y1, false);
    weight_gradient_first<<<batch * BANDS, BLOCK, 0, stream>>>(images, slices, corners1, layers[0].of_weights,
                                                               layers[0].of_bias);
    update();
    cudaGraph_t recorded;
    require(cudaStreamEndCapture(stream, &recorded));
    return recorded;
  }

 public:
  explicit Batched(int batch) : batch(batch) {
    require(cudaStreamCreate(&copier));
    for (cudaEvent_t* event : {&arrived, consumed, consumed + 1})
      require(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
    require(cudaGraphInstantiate(&graph, record()));
  }

  void step(const float* host_images) {
    const size_t bytes = batch * IMAGE * sizeof(float);
    turn ^= 1;
    require(cudaStreamWaitEvent(copier, consumed[turn]));
    require(cudaMemcpyAsync(incoming[turn], host_images, bytes, cudaMemcpyHostToDevice, copier));
    require(cudaEventRecord(arrived, copier));
    require(cudaStreamWaitEvent(stream, arrived));
    require(cudaMemcpyAsync(images, incoming[turn], bytes, cudaMemcpyDeviceToDevice, stream));
    require(cudaEventRecord(consumed[turn], stream));
    require(cudaGraphLaunch(graph, stream));
  }
};

int main(int count, char** arguments) { return train<Batched>(count, arguments); }
