// The levels of each item, a block to an item. ../levels.py says what they are.

#include "samples.cuh"

constexpr int FULL_SCALE = 32768;

// The greatest value seen, and how often.
struct Extreme {
  int value = -FULL_SCALE, times = 0;

  __device__ void add(int other, int other_times) {
    if (other > value) value = other, times = 0;
    if (other == value) times += other_times;
  }
};

struct Levels {
  int64 sum = 0, squares = 0;
  uint64 hash = 0;
  int zeros = 0;
  Extreme highest, negated_lowest;

  __device__ void add(const Levels& other) {
    sum += other.sum, squares += other.squares, hash += other.hash, zeros += other.zeros;
    highest.add(other.highest.value, other.highest.times);
    negated_lowest.add(other.negated_lowest.value, other.negated_lowest.times);
  }
};

__device__ __forceinline__ int in_16_bits(short sample) { return sample; }

__device__ __forceinline__ int in_16_bits(float sample) {
  constexpr float ROUNDER = 3 << 22;  // floats of this size are whole numbers
  const float scaled = min(max(sample * FULL_SCALE, float(-FULL_SCALE)), float(FULL_SCALE - 1));
  return __float_as_int(scaled + ROUNDER) - __float_as_int(ROUNDER);
}

__device__ __forceinline__ uint64 tile_key(uint64 tile) {
  uint64 bits = (tile + 1) * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
  return (bits ^ bits >> 27) | 1;
}

// bounds: [items][2], start and length. Every item begins at `position` in its utterance.
extern "C" __global__ void __launch_bounds__(THREADS)
    levels(const int64* __restrict__ bounds, const Sample* __restrict__ audio, int64 position,
           const int* __restrict__ weights, int64* __restrict__ result) {
  constexpr int STEPS = TILE / THREADS;
  const Sample* samples = audio + bounds[2 * blockIdx.x];
  const int64 length = bounds[2 * blockIdx.x + 1];

  Levels mine;
  for (int64 tile = position / TILE; tile * TILE < position + length; ++tile) {
    const int64 first = tile * TILE - position + threadIdx.x;
    const auto inside = [&](int step) { return uint64(first + step * THREADS) < uint64(length); };
    Sample loaded[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; ++step)
      loaded[step] = inside(step) ? samples[first + step * THREADS] : Sample(0);
    int64 weighted = 0;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      if (!inside(step)) continue;
      const int value = in_16_bits(loaded[step]);
      mine.sum += value, mine.squares += value * value, mine.zeros += value == 0;
      mine.highest.add(value, 1);
      mine.negated_lowest.add(-value, 1);
      weighted += int64(value) * weights[step * THREADS + threadIdx.x];
    }
    mine.hash += uint64(weighted) * tile_key(tile);
  }

  auto& shared = dynamic_shared<Levels[THREADS]>();
  for (int half = THREADS / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) shared[threadIdx.x] = mine;
    __syncthreads();
    if (threadIdx.x < half) mine.add(shared[threadIdx.x + half]);
  }
  if (threadIdx.x > 0) return;
  const int64 fields[] = {length, mine.sum, mine.squares, mine.zeros, int64(mine.hash),
                          mine.highest.value, mine.highest.times,
                          -mine.negated_lowest.value, mine.negated_lowest.times};
  for (int i = 0; i < FIELDS; ++i) result[FIELDS * int64(blockIdx.x) + i] = fields[i];
}
