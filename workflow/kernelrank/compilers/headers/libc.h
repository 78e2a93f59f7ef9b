// NVRTC has no standard headers, yet most kernels include one for a typedef or a limit. This file stands in for
// <cstdint>, <cfloat>, <cmath> and their kin. Each name means what it means on 64-bit Linux. One for which that is not
// certain is left out, so that a file which uses it goes to nvcc.
#ifndef KERNELRANK_LIBC_H
#define KERNELRANK_LIBC_H

#define KERNELRANK_FIXED_WIDTH_TYPES                              \
  typedef signed char int8_t;   typedef unsigned char uint8_t;    \
  typedef short int16_t;        typedef unsigned short uint16_t;  \
  typedef int int32_t;          typedef unsigned int uint32_t;    \
  typedef long int64_t;         typedef unsigned long uint64_t;   \
  typedef long intptr_t;        typedef unsigned long uintptr_t;
KERNELRANK_FIXED_WIDTH_TYPES
typedef unsigned short ushort;
typedef unsigned int uint;

namespace std {
KERNELRANK_FIXED_WIDTH_TYPES
using ::ptrdiff_t; using ::size_t;
using ::abs; using ::fabs; using ::fmax; using ::fmin; using ::fmod; using ::fma; using ::copysign;
using ::ceil; using ::floor; using ::round; using ::trunc; using ::rint;
using ::sqrt; using ::cbrt; using ::hypot; using ::erf; using ::erfc;
using ::exp; using ::exp2; using ::expm1; using ::log; using ::log2; using ::log10; using ::log1p;
using ::sin; using ::cos; using ::tan; using ::asin; using ::acos; using ::atan; using ::atan2;
using ::sinh; using ::cosh; using ::tanh;
template <class kernelrank_T> __device__ bool isfinite(kernelrank_T kernelrank_x) { return ::isfinite(kernelrank_x); }
template <class kernelrank_T> __device__ bool isinf(kernelrank_T kernelrank_x) { return ::isinf(kernelrank_x); }
template <class kernelrank_T> __device__ bool isnan(kernelrank_T kernelrank_x) { return ::isnan(kernelrank_x); }
}

#ifndef FLT_MAX
#define FLT_MAX 3.40282347e+38f
#define FLT_MIN 1.17549435e-38f
#define FLT_EPSILON 1.19209290e-7f
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.2204460492503131e-16
#endif

#ifndef INT32_MAX
#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#endif

#endif
