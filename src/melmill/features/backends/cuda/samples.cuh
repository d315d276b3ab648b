// Brings a stretch of a signal into shared memory, as floats.

#include "tiles.cuh"

template <bool IS_INT16> struct SampleType { using type = float; };
template <> struct SampleType<true> { using type = short; };
using Sample = SampleType<INT16>::type;

// Copies COUNT samples from position `start` on. `locate` maps a position outside the signal to
// the one that stands in for it. Whatever is not held reads as zero. With EMPHASIZE, the samples
// are those after pre-emphasis, which leaves a signal's first as it is.
template <int COUNT, int THREADS, bool EMPHASIZE = false, class Locate>
__device__ __forceinline__ void stage_samples(float* staged, const Sample* audio, const Item& item,
                                              int64 start, float scale, Locate locate,
                                              float preemphasis = 0) {
  const Sample* held = audio + item.start;
  const int64 origin = item.origin, length = item.held;
  if (INT16) scale /= 32768;
  const auto value = [=](float sample, float before) {
    return scale * (EMPHASIZE ? fmaf(-preemphasis, before, sample) : sample);
  };

  if (start - EMPHASIZE >= origin && start + COUNT <= origin + length) {
    // Loads go out in batches, because their latency is all that they cost.
    constexpr int STEPS = (COUNT + THREADS - 1) / THREADS, BATCH = 24;
    const Sample* mine = held + (start - origin) + threadIdx.x;
#pragma unroll
    for (int base = 0; base < STEPS; base += BATCH) {
      const auto inside = [base](int i) {
        return (base + i + 1) * THREADS <= COUNT || (base + i) * THREADS + int(threadIdx.x) < COUNT;
      };
      Sample loaded[BATCH], before[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH && base + i < STEPS; ++i) {
        loaded[i] = inside(i) ? mine[(base + i) * THREADS] : Sample(0);
        before[i] = EMPHASIZE && inside(i) ? mine[(base + i) * THREADS - 1] : Sample(0);
      }
#pragma unroll
      for (int i = 0; i < BATCH && base + i < STEPS; ++i)
        if (inside(i)) staged[(base + i) * THREADS + threadIdx.x] = value(loaded[i], before[i]);
    }
    return;
  }
#pragma unroll 4
  for (int i = threadIdx.x; i < COUNT; i += THREADS) {
    const int64 at = locate(start + i) - origin;
    const bool is_held = at >= 0 && at < length;
    staged[i] = is_held ? value(held[at], EMPHASIZE && at ? held[at - 1] : Sample(0)) : 0.0f;
  }
}

// Asks the cache for those of COUNT samples that are held, and does not wait for them.
template <int COUNT, int THREADS>
__device__ __forceinline__ void prefetch_samples(const Sample* audio, const Item& item, int64 start) {
#ifdef __CUDACC__
  constexpr int STEP = 64 / sizeof(Sample);
  for (int i = threadIdx.x * STEP; i < COUNT; i += THREADS * STEP)
    if (const int64 at = start + i - item.origin; at >= 0 && at < item.held)
      asm volatile("prefetch.global.L2 [%0];" : : "l"(audio + item.start + at));
#endif
}
