// The noise that melmill/dither.py defines.

#include "common.cuh"

__device__ __forceinline__ uint64 splitmix(uint64 seed, uint64 position) {
  uint64 state = seed + (position + 1) * 0x9E3779B97F4A7C15ull;
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ull;
  state = (state ^ state >> 27) * 0x94D049BB133111EBull;
  return state ^ state >> 31;
}

__device__ __forceinline__ float uniform(unsigned bits) {
  constexpr int STEPS = 1 << 23;
  return (bits % STEPS + 0.5f) / STEPS;
}

// Standard normal noise for samples 2 * pair and 2 * pair + 1 of a frame.
__device__ __forceinline__ float2 gaussian_pair(uint64 frame_key, int pair) {
  const uint64 bits = splitmix(frame_key, pair);
  const float radius = sqrtf(-2 * logf(uniform(bits >> 32)));
  float sine, cosine;
  sincospif(2 * uniform(bits), &sine, &cosine);
  return {radius * cosine, radius * sine};
}
