// What the decoders of audio share. Every read of the uploaded data goes through Bytes.

using u8 = unsigned char;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

// A range of memory, at any alignment, that reads as zeros beyond either end.
struct Bytes {
  const u8* begin;
  int length;

  __device__ u32 operator[](int at) const { return u32(at) < u32(length) ? begin[at] : 0; }
  __device__ Bytes slice(int from, int to) const { return {begin + from, to - from}; }

  // Where the aligned 16 bytes that hold the first byte start: from -15 to 0.
  __device__ int first_chunk() const { return -int(reinterpret_cast<u64>(begin) % 16); }

  // The 16 bytes from `at`, which is first_chunk() plus a multiple of 16.
  __device__ uint4 chunk(int at) const {
    if (at >= 0 && at + 16 <= length) return *reinterpret_cast<const uint4*>(begin + at);
    u64 low = 0, high = 0;
#pragma unroll 1
    for (int i = at < length ? 15 : -1; i >= 0; --i) {
      high = high << 8 | low >> 56;
      low = low << 8 | (*this)[at + i];
    }
    return {u32(low), u32(low >> 32), u32(high), u32(high >> 32)};
  }
};

// The last span whose `start` is at most `index`.
template <class Span, class Start>
__device__ int find_span(const Span* spans, int count, i64 index, Start start) {
  int low = 0;
  for (int high = count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (start(spans[middle]) <= index ? low : high) = middle;
  }
  return low;
}
