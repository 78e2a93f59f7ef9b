// What a cubin gets beside the user's kernels. It follows probes.h.

#ifdef __CUDACC_RTC__  // NVRTC is asked for the symbol
#define KERNELRANK_EXPORT(index, ...)
#else  // the relocation that fills this pointer names the symbol
#define KERNELRANK_EXPORT(index, ...) extern "C" { __device__ const void* kernelrank_entry_##index = (const void*)__VA_ARGS__; }
#endif
#define KERNELRANK_EXPORT_VARIABLE(index, ...) KERNELRANK_EXPORT(index, &__VA_ARGS__)

// A default argument may be any expression, so the GPU evaluates it.
#define KERNELRANK_SIDE __device__
#define KERNELRANK_DEFAULT(index, position, ...)                                                                   \
  extern "C" __global__ void kernelrank_default_##index##_##position(KERNELRANK_TYPE(index, position)* kernelrank_out) { \
    *kernelrank_out = __VA_ARGS__();                                                                               \
  }
