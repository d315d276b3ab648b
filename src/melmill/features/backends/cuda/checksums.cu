// The 64-bit XXH3 of each item's bytes, a block to an item, after the xxHash specification 0.2.0.
//
// XXH3 keeps eight sums, and scrambles them after each page of 1024 bytes. So the threads add up
// many pages side by side, and then eight of them take those in order.
//
// Constants from checksums.py: THREADS, VALUE_BYTES, LONGEST_SHORT, and the *_KEYS offsets.

#include "common.cuh"

constexpr int SUMS = 8, STRIPE_BYTES = 8 * SUMS, STRIPES = 16, PAGE_BYTES = STRIPES * STRIPE_BYTES;
constexpr int PAGES_AT_ONCE = THREADS / SUMS;

constexpr uint64 SCRAMBLER = 0x9E3779B1, LENGTH_FACTOR = 0x9E3779B185EBCA87;
__constant__ const uint64 FIRST_SUMS[SUMS] = {
    0xC2B2AE3D,         0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
    0x85EBCA77C2B2AE63, 0x85EBCA77,         0x27D4EB2F165667C5, 0x9E3779B1};

// Eight bytes that are aligned only as the item's values are.
__device__ __forceinline__ uint64 word_at(const unsigned char* at) {
  if (VALUE_BYTES == 4) {
    const auto* halves = reinterpret_cast<const unsigned*>(at);
    return uint64(halves[1]) << 32 | halves[0];
  }
  const auto* parts = reinterpret_cast<const unsigned short*>(at);
  return uint64(parts[3]) << 48 | uint64(parts[2]) << 32 | uint64(parts[1]) << 16 | parts[0];
}

// What a stripe adds to one of the sums.
__device__ __forceinline__ uint64 term(const unsigned char* stripe, int which, uint64 key) {
  const uint64 keyed = word_at(stripe + 8 * which) ^ key;
  return word_at(stripe + 8 * (which ^ 1)) + (keyed >> 32) * (keyed & 0xFFFFFFFF);
}

__device__ inline uint64 merge(const uint64* sums, const uint64* keys, int64 length) {
  uint64 hash = uint64(length) * LENGTH_FACTOR;
  for (int i = 0; i < SUMS; i += 2) {
    const uint64 a = sums[i] ^ keys[i], b = sums[i + 1] ^ keys[i + 1];
    hash += a * b ^ __umul64hi(a, b);
  }
  hash = (hash ^ hash >> 37) * 0x165667919E3779F9;
  return hash ^ hash >> 32;
}

// bounds: [items][2], start and length in bytes. A short item gets 0.
extern "C" __global__ void __launch_bounds__(THREADS)
    checksums(const int64* __restrict__ bounds, const unsigned char* __restrict__ data,
              const uint64* __restrict__ keys, uint64* __restrict__ result) {
  const unsigned char* bytes = data + bounds[2 * blockIdx.x];
  const int64 length = bounds[2 * blockIdx.x + 1];
  if (length <= LONGEST_SHORT) {
    if (threadIdx.x == 0) result[blockIdx.x] = 0;
    return;
  }
  // The last 64 bytes are a stripe apart, which may overlap the one before.
  const int64 stripes = (length - 1) / STRIPE_BYTES, full_pages = stripes / STRIPES;
  const int which = threadIdx.x % SUMS;
  auto& added = dynamic_shared<uint64[THREADS]>();

  uint64 sum = FIRST_SUMS[which];
  for (int64 first = 0; first <= full_pages; first += PAGES_AT_ONCE) {
    const int64 page = first + threadIdx.x / SUMS;
    uint64 mine = 0;
#pragma unroll
    for (int i = 0; i < STRIPES; ++i) {
      if (page * STRIPES + i >= stripes) continue;
      mine += term(bytes + page * PAGE_BYTES + i * STRIPE_BYTES, which, keys[i + which]);
    }
    added[threadIdx.x] = mine;
    __syncthreads();
    for (int i = 0; threadIdx.x < SUMS && i < PAGES_AT_ONCE; ++i) {
      sum += added[i * SUMS + which];
      if (first + i < full_pages) sum = (sum ^ sum >> 47 ^ keys[SCRAMBLE_KEYS + which]) * SCRAMBLER;
    }
    __syncthreads();
  }
  if (threadIdx.x < SUMS) {
    added[which] = sum + term(bytes + length - STRIPE_BYTES, which, keys[LAST_STRIPE_KEYS + which]);
  }
  __syncthreads();
  if (threadIdx.x == 0) result[blockIdx.x] = merge(added, keys + MERGE_KEYS, length);
}
