// The C interface of the shared library that a host launcher is built into. It follows probes.h.
// A function that returns text returns null when all went well.
#include <stdio.h>

#include <exception>
#include <type_traits>
#include <utility>

#define KERNELRANK_API extern "C" __attribute__((visibility("default")))

static char kernelrank_message[1024];

static const char* kernelrank_failure(cudaError_t kernelrank_status) {
  return kernelrank_status == cudaSuccess ? nullptr : cudaGetErrorString(kernelrank_status);
}

template <class kernelrank_R> static const char* kernelrank_failure(const kernelrank_R&) { return nullptr; }

#ifdef CUBLAS_API_H_
static const char* kernelrank_failure(cublasStatus_t kernelrank_status) {
  if (kernelrank_status == CUBLAS_STATUS_SUCCESS) return nullptr;
  snprintf(kernelrank_message, sizeof kernelrank_message, "cuBLAS status %d", (int)kernelrank_status);
  return kernelrank_message;
}
#endif

// `failure((call(), kernelrank_nothing{}))` sees what the call returns, or else this: no comma overload takes void.
struct kernelrank_nothing {};
template <class kernelrank_R> static kernelrank_R&& operator,(kernelrank_R&& kernelrank_result, kernelrank_nothing) {
  return static_cast<kernelrank_R&&>(kernelrank_result);
}

template <class kernelrank_R, class... kernelrank_A, size_t... kernelrank_I>
static const char* kernelrank_apply(kernelrank_R (*kernelrank_function)(kernelrank_A...), void** kernelrank_at,
                                    std::index_sequence<kernelrank_I...>) {
  return kernelrank_failure(
      (kernelrank_function(static_cast<kernelrank_A>(*(kernelrank_value<kernelrank_A>*)kernelrank_at[kernelrank_I])...),
       kernelrank_nothing{}));
}

// `at` holds the address of each argument, as for cudaLaunchKernel.
template <class kernelrank_R, class... kernelrank_A>
static const char* kernelrank_call(kernelrank_R (*kernelrank_function)(kernelrank_A...), void** kernelrank_at) {
  try {
    return kernelrank_apply(kernelrank_function, kernelrank_at, std::index_sequence_for<kernelrank_A...>{});
  } catch (const std::exception& kernelrank_error) {
    snprintf(kernelrank_message, sizeof kernelrank_message, "an exception: %s", kernelrank_error.what());
    return kernelrank_message;
  } catch (...) {
    return "an exception";
  }
}

KERNELRANK_API const char* kernelrank_start() {
  setvbuf(stdout, nullptr, _IONBF, 0);  // abort() does not flush, and what was printed before it says why
  return kernelrank_failure(cudaFree(nullptr));
}

KERNELRANK_API const char* kernelrank_last_error() { return kernelrank_failure(cudaGetLastError()); }

#define KERNELRANK_EXPORT(index, ...)                                           \
  KERNELRANK_API const char* kernelrank_entry_##index(void** kernelrank_at) {   \
    return kernelrank_call(KERNELRANK_SETTLED(__VA_ARGS__), kernelrank_at);     \
  }

#define KERNELRANK_EXPORT_VARIABLE(index, ...)                                  \
  KERNELRANK_API const char* kernelrank_entry_##index(void** kernelrank_at) {   \
    return kernelrank_failure(cudaGetSymbolAddress(kernelrank_at, __VA_ARGS__)); \
  }

#define KERNELRANK_SIDE
#define KERNELRANK_DEFAULT(index, position, ...)                                \
  KERNELRANK_API void* kernelrank_default_##index##_##position() {              \
    static auto kernelrank_kept = __VA_ARGS__();                                \
    return &kernelrank_kept;                                                    \
  }
