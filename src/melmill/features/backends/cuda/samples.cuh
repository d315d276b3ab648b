// Brings a stretch of a signal into shared memory, as floats.

#include "tiles.cuh"

template <bool IS_INT16> struct SampleType { using type = float; };
template <> struct SampleType<true> { using type = short; };
using Sample = SampleType<INT16>::type;

// A sample as its load leaves it in a register. Any other form would have to wait for the load.
__device__ __forceinline__ int as_loaded(short sample) { return sample; }
__device__ __forceinline__ float as_loaded(float sample) { return sample; }

__device__ __forceinline__ float as_float(float loaded) { return loaded; }
__device__ __forceinline__ float as_float(int loaded) {
  asm("" : "+r"(loaded));  // hides that 16 bits would do, whose conversion is slower
  return loaded;
}

// An item's signal around position `base`, from which all else is counted, and so in 32 bits.
struct Signal {
  static constexpr int64 FAR = 1 << 30;
  const Sample* samples;
  int64 base;
  int begin, end;  // of what is held

  __device__ __forceinline__ Signal(const Sample* audio, const Item& item, int64 base)
      : samples(audio + item.start - item.origin + base), base(base),
        begin(min(max(item.origin - base, -FAR), FAR)),
        end(min(max(item.origin + item.held - base, -FAR), FAR)) {}

  __device__ __forceinline__ bool holds(int at) const { return at >= begin && at < end; }

  // Asks the cache for those of COUNT samples that are held, and does not wait for them.
  template <int COUNT, int THREADS>
  __device__ __forceinline__ void prefetch(int start) const {
#ifdef __CUDACC__
    constexpr int STEP = 64 / sizeof(Sample);
#pragma unroll
    for (int first = 0; first < COUNT; first += THREADS * STEP)
      if (const int i = first + threadIdx.x * STEP; i < COUNT && holds(start + i))
        asm volatile("prefetch.global.L2 [%0];" : : "l"(samples + start + i));
#endif
  }
};

// COUNT samples from `start` on. Their first loads go out when this is made, so other work can pass
// the time until `stage`. With EMPHASIZE, the samples are those after pre-emphasis, which leaves a
// signal's first as it is.
template <int COUNT, int THREADS, bool EMPHASIZE = false>
struct Stretch {
  // Loads go out in batches, because their latency is all that they cost.
  static constexpr int STEPS = (COUNT + THREADS - 1) / THREADS, BATCH = 24;
  Signal signal;
  int start;
  bool is_all_held;
  decltype(as_loaded(Sample())) loaded[BATCH] = {};

  __device__ __forceinline__ Stretch(Signal signal, int start, bool is_needed = true)
      : signal(signal), start(start),
        is_all_held(is_needed && start - EMPHASIZE >= signal.begin && start + COUNT <= signal.end) {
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
      for (int first = 0; first < STEPS; first += BATCH) {
        if (first) load(first);
#pragma unroll
        for (int i = 0; i < BATCH && first + i < STEPS; ++i)
          if (is_wanted(first + i))
            staged[(first + i) * THREADS + threadIdx.x] =
                value(as_float(loaded[i]), EMPHASIZE ? as_float(as_loaded(mine(first + i)[-1])) : 0);
      }
      return;
    }
    const auto held = [this](int at) { return signal.holds(at) ? signal.samples[at] : Sample(0); };
#pragma unroll 4
    for (int i = threadIdx.x; i < COUNT; i += THREADS) {
      const int at = locate(signal.base + start + i) - signal.base;
      staged[i] = value(held(at), EMPHASIZE && at < signal.end ? held(at - 1) : Sample(0));
    }
  }

  __device__ __forceinline__ static bool is_wanted(int step) {
    return (step + 1) * THREADS <= COUNT || step * THREADS + int(threadIdx.x) < COUNT;
  }

  __device__ __forceinline__ const Sample* mine(int step) const {
    return signal.samples + (start + int(threadIdx.x)) + step * THREADS;
  }

  __device__ __forceinline__ void load(int first) {
#pragma unroll
    for (int i = 0; i < BATCH && first + i < STEPS; ++i)
      if (is_wanted(first + i)) loaded[i] = as_loaded(*mine(first + i));
  }
};
