// Brings a stretch of a signal into shared memory, as floats.

#include "tiles.cuh"

template <bool IS_INT16> struct SampleType { using type = float; };
template <> struct SampleType<true> { using type = short; };
using Sample = SampleType<INT16>::type;

// A sample as its load leaves it in a register. Any other form would have to wait for the load.
__device__ __forceinline__ unsigned as_loaded(short sample) { return static_cast<unsigned short>(sample); }
__device__ __forceinline__ float as_loaded(float sample) { return sample; }

// COUNT samples from position `start` on. Their first loads go out when this is made, so other work
// can pass the time until `stage`. With EMPHASIZE, the samples are those after pre-emphasis, which
// leaves a signal's first as it is.
template <int COUNT, int THREADS, bool EMPHASIZE = false>
struct Stretch {
  // Loads go out in batches, because their latency is all that they cost.
  static constexpr int STEPS = (COUNT + THREADS - 1) / THREADS, BATCH = 24;
  const Sample* held;
  int64 origin, length, start;
  bool is_all_held;
  decltype(as_loaded(Sample())) loaded[BATCH] = {};

  __device__ __forceinline__ Stretch(const Sample* audio, const Item& item, int64 start)
      : held(audio + item.start), origin(item.origin), length(item.held), start(start),
        is_all_held(start - EMPHASIZE >= origin && start + COUNT <= origin + length) {
    if (is_all_held) load(0);
  }

  // `locate` maps a position outside the signal to the one that stands in for it. Whatever is not
  // held reads as zero.
  template <class Locate>
  __device__ __forceinline__ void stage(float* staged, float scale, Locate locate, float preemphasis = 0) {
    if (INT16) scale /= 32768;
    const auto value = [=](float sample, float before) {
      return scale * (EMPHASIZE ? fmaf(-preemphasis, before, sample) : sample);
    };
    if (is_all_held) {
#pragma unroll
      for (int base = 0; base < STEPS; base += BATCH) {
        if (base) load(base);
#pragma unroll
        for (int i = 0; i < BATCH && base + i < STEPS; ++i)
          if (is_wanted(base + i))
            staged[(base + i) * THREADS + threadIdx.x] =
                value(Sample(loaded[i]), EMPHASIZE ? mine(base + i)[-1] : Sample(0));
      }
      return;
    }
#pragma unroll 4
    for (int i = threadIdx.x; i < COUNT; i += THREADS) {
      const int64 at = locate(start + i) - origin;
      const bool is_held = at >= 0 && at < length;
      const Sample sample = is_held ? held[at] : Sample(0);
      staged[i] = value(sample, EMPHASIZE && is_held && at ? held[at - 1] : Sample(0));
    }
  }

  __device__ __forceinline__ static bool is_wanted(int step) {
    return (step + 1) * THREADS <= COUNT || step * THREADS + int(threadIdx.x) < COUNT;
  }

  __device__ __forceinline__ const Sample* mine(int step) const {
    return held + (start - origin) + threadIdx.x + step * THREADS;
  }

  __device__ __forceinline__ void load(int base) {
#pragma unroll
    for (int i = 0; i < BATCH && base + i < STEPS; ++i)
      if (is_wanted(base + i)) loaded[i] = as_loaded(*mine(base + i));
  }
};

// Asks the cache for those of COUNT samples that are held, and does not wait for them.
template <int COUNT, int THREADS>
__device__ __forceinline__ void prefetch_samples(const Sample* audio, const Item& item, int64 start) {
#ifdef __CUDACC__
  constexpr int STEP = 64 / sizeof(Sample);
#pragma unroll
  for (int base = 0; base < COUNT; base += THREADS * STEP) {
    const int i = base + threadIdx.x * STEP;
    if (const uint64 at = start - item.origin + i; i < COUNT && at < uint64(item.held))
      asm volatile("prefetch.global.L2 [%0];" : : "l"(audio + item.start + at));
  }
#endif
}
