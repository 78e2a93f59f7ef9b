// Follows the user's file, and makes the compiler say what its functions take. Params and the file's own macros are
// defined here, which is why every name has a prefix.

// The mangled names of these empty kernels spell out types with their typedefs resolved, and ptxas prints them.
template <class... kernelrank_T> struct kernelrank_list {};
template <int kernelrank_index, class kernelrank_T> __global__ void kernelrank_signature() {}

template <class kernelrank_T> struct kernelrank_bare { using kernelrank_type = kernelrank_T; };
template <class kernelrank_T> struct kernelrank_bare<const kernelrank_T> : kernelrank_bare<kernelrank_T> {};
template <class kernelrank_T> struct kernelrank_bare<kernelrank_T&> : kernelrank_bare<kernelrank_T> {};
template <class kernelrank_T> struct kernelrank_bare<kernelrank_T&&> : kernelrank_bare<kernelrank_T> {};
template <class kernelrank_T> using kernelrank_value = typename kernelrank_bare<kernelrank_T>::kernelrank_type;

template <class kernelrank_R, class... kernelrank_A>
__host__ __device__ kernelrank_list<kernelrank_value<kernelrank_A>...> kernelrank_takes(kernelrank_R (*)(kernelrank_A...));

template <class... kernelrank_A> struct kernelrank_overload {
  template <class kernelrank_R> static __host__ __device__ auto kernelrank_of(kernelrank_R (*)(kernelrank_A...))
      -> kernelrank_R (*)(kernelrank_A...);
};

template <int kernelrank_index, class kernelrank_T> struct kernelrank_nth;
template <class kernelrank_T, class... kernelrank_rest>
struct kernelrank_nth<0, kernelrank_list<kernelrank_T, kernelrank_rest...>> { using kernelrank_type = kernelrank_T; };
template <int kernelrank_index, class kernelrank_T, class... kernelrank_rest>
struct kernelrank_nth<kernelrank_index, kernelrank_list<kernelrank_T, kernelrank_rest...>>
    : kernelrank_nth<kernelrank_index - 1, kernelrank_list<kernelrank_rest...>> {};
#define KERNELRANK_TYPE(index, position) kernelrank_nth<position, kernelrank_types_##index>::kernelrank_type

#define KERNELRANK_TYPES(index, ...)              \
  using kernelrank_types_##index = __VA_ARGS__;   \
  template __global__ void kernelrank_signature<index, kernelrank_types_##index>();
// Without the cast, a call would try to deduce more arguments for a variadic template.
#define KERNELRANK_SETTLED(...) static_cast<decltype(__VA_ARGS__)>(__VA_ARGS__)
#define KERNELRANK_FUNCTION(index, ...) KERNELRANK_TYPES(index, decltype(kernelrank_takes(KERNELRANK_SETTLED(__VA_ARGS__))))
#define KERNELRANK_VARIABLE(index, ...) KERNELRANK_TYPES(index, kernelrank_list<decltype(__VA_ARGS__)>)

// Compiled with -G, this puts the type's members and their offsets into the debugging information.
#define KERNELRANK_LAYOUT(index, position)                                                    \
  struct kernelrank_layout_##index##_##position { KERNELRANK_TYPE(index, position) kernelrank_held; }; \
  extern "C" __global__ void kernelrank_show_##index##_##position(                            \
      kernelrank_layout_##index##_##position* kernelrank_at, char** kernelrank_out) {         \
    *kernelrank_out = (char*)&kernelrank_at[1].kernelrank_held;                               \
  }
#define KERNELRANK_EMPTY_KERNEL extern "C" __global__ void kernelrank_empty() {}
