// Brings a stretch of a signal into shared memory, as floats.

#include "tiles.cuh"

template <bool IS_INT16> struct SampleType { using type = float; };
template <> struct SampleType<true> { using type = short; };
using Sample = SampleType<INT16>::type;

// Copies COUNT samples from position `start` on. `locate` maps a position outside the signal to
// the one that stands in for it. Whatever is not held reads as zero.
template <int COUNT, int THREADS, class Locate>
__device__ __forceinline__ void stage_samples(float* staged, const Sample* audio, const Item& item,
                                              int64 start, float scale, Locate locate) {
  const Sample* held = audio + item.start;
  const int64 origin = item.origin, length = item.held;
  if (INT16) scale /= 32768;

  if (start >= origin && start + COUNT <= origin + length) {
    // Loads go out in batches, because their latency is all that they cost.
    constexpr int STEPS = (COUNT + THREADS - 1) / THREADS, BATCH = 24;
    const Sample* mine = held + (start - origin) + threadIdx.x;
#pragma unroll
    for (int base = 0; base < STEPS; base += BATCH) {
      const auto inside = [base](int i) {
        return (base + i + 1) * THREADS <= COUNT || (base + i) * THREADS + int(threadIdx.x) < COUNT;
      };
      Sample loaded[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i)
        if (base + i < STEPS) loaded[i] = inside(i) ? mine[(base + i) * THREADS] : Sample(0);
#pragma unroll
      for (int i = 0; i < BATCH; ++i)
        if (base + i < STEPS && inside(i))
          staged[(base + i) * THREADS + threadIdx.x] = scale * loaded[i];
    }
    return;
  }
#pragma unroll 8
  for (int i = threadIdx.x; i < COUNT; i += THREADS) {
    const int64 at = locate(start + i) - origin;
    staged[i] = at >= 0 && at < length ? scale * held[at] : 0.0f;
  }
}

// The same for the signal after pre-emphasis, which leaves its first sample as it is.
template <int COUNT, int THREADS, class Locate>
__device__ __forceinline__ void stage_emphasized(float* staged, const Sample* audio, const Item& item,
                                                 int64 start, float scale, float preemphasis,
                                                 Locate locate) {
  const Sample* held = audio + item.start;
  const int64 origin = item.origin, length = item.held;
  if (INT16) scale /= 32768;
  const auto emphasized = [=](float sample, float before) {
    return scale * fmaf(-preemphasis, before, sample);
  };

  if (start > origin && start + COUNT <= origin + length) {
    const Sample* first = held + (start - origin);
#pragma unroll 16
    for (int base = 0; base < COUNT; base += THREADS) {
      const int i = min(base + int(threadIdx.x), COUNT - 1);  // so that no load waits for a branch
      const float value = emphasized(first[i], first[i - 1]);
      if (base + int(threadIdx.x) < COUNT) staged[i] = value;
    }
    return;
  }
#pragma unroll 4
  for (int i = threadIdx.x; i < COUNT; i += THREADS) {
    const int64 at = locate(start + i) - origin;
    staged[i] = at >= 0 && at < length ? emphasized(held[at], at ? held[at - 1] : Sample(0)) : 0.0f;
  }
}
