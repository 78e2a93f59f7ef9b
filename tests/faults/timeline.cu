// Faults that show in a timeline, each beside a healthy twin. Each case is a whole small program in an NVTX range.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int ELEMENTS = 1 << 24, BLOCK = 256, STEPS = 40;
constexpr size_t BYTES = ELEMENTS * sizeof(float);

__global__ void smooth(float* x, int n, int rounds) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    float value = x[i];
    for (int round = 0; round < rounds; ++round) value = value * 0.999f + 0.5f;
    x[i] = value;
  }
}

void launch(float* x, int n, int rounds, cudaStream_t stream = 0) {
  smooth<<<n / BLOCK, BLOCK, 0, stream>>>(x, n, rounds);
}

void launch_bound(float* x, float*, bool healthy) {
  if (healthy)
    for (int step = 0; step < STEPS; ++step) launch(x, ELEMENTS, 100);
  else
    for (int step = 0; step < 1000; ++step) launch(x, BLOCK, 1);
}

void blocking_copy(float* x, float* pinned, bool healthy) {
  for (int step = 0; step < STEPS; ++step) {
    launch(x, ELEMENTS, 100);
    if (healthy)
      cudaMemcpyAsync(pinned + step, x, sizeof(float), cudaMemcpyDeviceToHost);
    else
      cudaMemcpy(pinned + step, x, sizeof(float), cudaMemcpyDeviceToHost);
  }
}

// cudaMemcpy takes nearly all of the API time in the twin, and costs next to nothing.
void sync_in_loop(float* x, float* pinned, bool healthy) {
  for (int step = 0; step < STEPS; ++step) {
    launch(x, healthy ? ELEMENTS : ELEMENTS / 2, healthy ? 4000 : 150);
    if (healthy)
      cudaMemcpy(pinned, x, sizeof(float), cudaMemcpyDeviceToHost);
    else
      cudaDeviceSynchronize();
  }
}

void pageable_copy(float* x, float* pinned, bool healthy) {
  std::vector<float> pageable(ELEMENTS, 1);
  float* host = healthy ? pinned : pageable.data();
  cudaMemcpy(x, host, BYTES, cudaMemcpyHostToDevice);
  for (int step = 0; step < STEPS; ++step) launch(x, ELEMENTS, 100);
  cudaMemcpy(host, x, BYTES, cudaMemcpyDeviceToHost);
}

void allocation_in_loop(float*, float*, bool healthy) {
  float* scratch = nullptr;
  for (int step = 0; step < STEPS; ++step) {
    if (!healthy || step == 0) cudaMalloc(&scratch, BYTES);
    launch(scratch, ELEMENTS, 100);
    if (!healthy || step == STEPS - 1) cudaFree(scratch);
  }
}

void small_grid(float* x, float*, bool healthy) {
  for (int step = 0; step < 8; ++step) smooth<<<healthy ? ELEMENTS / BLOCK : 4, BLOCK>>>(x, ELEMENTS, 100);
}

// The fault or its twin, depending on nsys's --cuda-graph-trace.
void graph(float* x, float*, bool) {
  cudaStream_t stream;
  cudaGraph_t captured;
  cudaGraphExec_t runnable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int step = 0; step < 5; ++step) launch(x, ELEMENTS, 400, stream);
  cudaStreamEndCapture(stream, &captured);
  cudaGraphInstantiate(&runnable, captured);
  for (int step = 0; step < 8; ++step) cudaGraphLaunch(runnable, stream);
}

int main() {
  float *x, *pinned;
  cudaMalloc(&x, BYTES);
  cudaMallocHost(&pinned, BYTES);
  cudaMemset(x, 0, BYTES);
  launch(x, ELEMENTS, 1);
  cudaDeviceSynchronize();
#define CASE(function)  \
  {                     \
    #function, function \
  }
  const struct {
    const char* name;
    void (*run)(float*, float*, bool);
  } cases[] = {CASE(launch_bound),       CASE(blocking_copy), CASE(sync_in_loop), CASE(pageable_copy),
               CASE(allocation_in_loop), CASE(small_grid),    CASE(graph)};
  for (const auto& each : cases) {
    for (bool healthy : {false, true}) {
      char name[64];
      snprintf(name, sizeof name, "%s%s", each.name, healthy ? " twin" : "");
      nvtxRangePushA(name);
      each.run(x, pinned, healthy);
      const cudaError_t status = cudaDeviceSynchronize();
      nvtxRangePop();
      if (status != cudaSuccess || cudaGetLastError() != cudaSuccess) return EXIT_FAILURE;
    }
  }
}
