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
