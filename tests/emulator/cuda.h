// The part of CUDA C++ that our kernels use, for g++. scheduler.h makes the threads take turns.
#pragma once

#include <stdint.h>
#include <string.h>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __constant__
#define __shared__ static  // one block runs at a time
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct Index { unsigned x, y, z; };
static Index threadIdx, blockIdx, blockDim, gridDim;
static unsigned char* shared_memory;

#define VECTORS(name, T)                                                \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                    \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };              \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }            \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(short, short)
VECTORS(uchar, unsigned char)
#undef VECTORS

template <class To, class From> To bit_cast(From from) {
  To to{};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// Barriers and warp collectives. Every lane that has not returned must take part.
static void __syncthreads();
static const uint64_t* gather_from_warp(uint64_t mine);

inline int lane_id() { return threadIdx.x % 32; }
inline void __syncwarp(unsigned = ~0u) { gather_from_warp(0); }
inline void __threadfence() {}

template <class T> T __shfl_sync(unsigned, T value, int lane, int width = 32) {
  int source = lane_id() / width * width + (lane & (width - 1));
  return bit_cast<T>(gather_from_warp(bit_cast<uint64_t>(value))[source]);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int = 32) {
  return __shfl_sync(mask, value, lane_id() ^ bits);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int by, int width = 32) {
  return __shfl_sync(mask, value, lane_id() - (lane_id() % width >= by ? by : 0));
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int by, int width = 32) {
  return __shfl_sync(mask, value, lane_id() + (lane_id() % width + by < width ? by : 0));
}
inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = gather_from_warp(vote);
  unsigned result = 0;
  for (int lane = 0; lane < 32; ++lane) result |= unsigned(votes[lane] == 1) << lane;
  return result & mask;
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }
inline bool __all_sync(unsigned mask, bool vote) { return !__ballot_sync(mask, !vote); }

// Threads only ever switch at the calls above, so atomics are plain updates.
template <class A, class B> auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }
template <class T, class U> T atomicExch(T* at, U value) { T old = *at; *at = value; return old; }
template <class T, class U> T atomicAdd(T* at, U value) { return atomicExch(at, *at + value); }
template <class T, class U> T atomicOr(T* at, U value) { return atomicExch(at, *at | value); }
template <class T, class U> T atomicMin(T* at, U value) { return atomicExch(at, min(*at, value)); }
template <class T, class U> T atomicMax(T* at, U value) { return atomicExch(at, max(*at, value)); }

template <class T> T __ldg(const T* at) { return *at; }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(uint64_t x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return __uint128_t(a) * b >> 64; }
inline uint64_t joined(unsigned low, unsigned high) { return uint64_t(high) << 32 | low; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return joined(low, high) << (by & 31) >> 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return joined(low, high) << min(by, 32u) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return joined(low, high) >> (by & 31);
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
  return joined(low, high) >> min(by, 32u);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= unsigned(joined(low, high) >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline float __int_as_float(int bits) { return bit_cast<float>(bits); }
inline int __float_as_int(float value) { return bit_cast<int>(value); }
inline int __float2int_rn(float value) { return __builtin_lrintf(value); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdividef(float a, float b) { return a / b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = __builtin_sin(3.141592653589793 * x);
  *cosine = __builtin_cos(3.141592653589793 * x);
}
#define fabsf __builtin_fabsf
#define rintf __builtin_rintf
#define logf __builtin_logf
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
#define fmaf __builtin_fmaf
#define fma __builtin_fma
