// What every kernel may use. NVRTC has no standard headers.

using int64 = long long;
using uint64 = unsigned long long;

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

#ifdef __CUDACC__
extern __shared__ __align__(16) unsigned char shared_memory[];
#endif

// The block's dynamic shared memory, which unlike the static kind may exceed 48 KB.
template <class Layout>
__device__ __forceinline__ Layout& dynamic_shared() {
  static_assert(sizeof(Layout) <= SHARED_BYTES, "raise Kernel.shared_bytes");
  return *reinterpret_cast<Layout*>(shared_memory);
}

// cos(2 pi turns), by its series, for the compiler to evaluate.
__device__ constexpr float cosine(double turns) {
  const double angle = 6.283185307179586 * turns;
  double sum = 1, term = 1;
  for (int n = 2; n < 40; n += 2) sum += term *= -angle * angle / (n * (n - 1));
  return sum;
}
__device__ constexpr float sine(double turns) { return cosine(turns - 0.25); }
