// NVRTC has no standard headers, yet most kernels include one for a typedef or a limit.
// This file stands in for <cstdint>, <cfloat>, <climits>, <cmath> and their kin.
#ifndef KERNELRANK_LIBC_H
#define KERNELRANK_LIBC_H

#define KERNELRANK_FIXED_WIDTH_TYPES                                     \
  typedef signed char int8_t;     typedef unsigned char uint8_t;         \
  typedef short int16_t;          typedef unsigned short uint16_t;       \
  typedef int int32_t;            typedef unsigned int uint32_t;         \
  typedef long long int64_t;      typedef unsigned long long uint64_t;   \
  typedef long long intptr_t;     typedef unsigned long long uintptr_t;
KERNELRANK_FIXED_WIDTH_TYPES
namespace std {
KERNELRANK_FIXED_WIDTH_TYPES
using ::ptrdiff_t;
using ::size_t;
}

#ifndef FLT_MAX
#define FLT_MAX 3.40282347e+38f
#define FLT_MIN 1.17549435e-38f
#define FLT_EPSILON 1.19209290e-7f
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.2204460492503131e-16
#endif

#ifndef INT_MAX
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define LLONG_MAX 0x7fffffffffffffffll
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 0xffffffffffffffffull
#endif

#ifndef INT32_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LLONG_MAX
#define INT64_MIN LLONG_MIN
#define UINT64_MAX ULLONG_MAX
#endif

#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#endif

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

#endif
