// From spectra to samples. A warp works on a granule, which lies in shared memory: first as its
// lines, then as a row of subbands for each slot of time.

#include "../common.cuh"
#include "spectrum.cuh"

constexpr int ROW = SUBBANDS + 1;  // so that a thread to a row meets no bank twice
constexpr int HISTORY = 15;        // The slots before its own that a sample depends on.

// Templates make each cosine a constant of its own: NVRTC reads a static constexpr table as zeros.
template <int N, int IN, int OUTPUT, int K = N - 1>
__device__ __forceinline__ float dct4_sum(const float* in) {
  constexpr float weight = cosine(double((2 * OUTPUT + 1) * (2 * K + 1) % (8 * N)) / (8 * N));
  if constexpr (K == 0) return in[0] * weight;
  else return fmaf(in[K * IN], weight, dct4_sum<N, IN, OUTPUT, K - 1>(in));
}

// Type IV, of N inputs that lie IN apart, to outputs that lie OUT apart.
template <int N, int IN, int OUT, int OUTPUT = 0>
__device__ __forceinline__ void dct4(const float* in, float* out) {
  out[OUTPUT * OUT] = dct4_sum<N, IN, OUTPUT>(in);
  if constexpr (OUTPUT + 1 < N) dct4<N, IN, OUT, OUTPUT + 1>(in, out);
}

// Type II, for a power of two.
template <int N, int OUT = 1>
__device__ __forceinline__ void dct2(const float* in, float* out) {
  if constexpr (N == 1) {
    out[0] = in[0];
  } else {
    float sums[N / 2], gaps[N / 2];
#pragma unroll
    for (int k = 0; k < N / 2; ++k) sums[k] = in[k] + in[N - 1 - k], gaps[k] = in[k] - in[N - 1 - k];
    dct4<N / 2, 1, 2 * OUT>(gaps, out + OUT);
    dct2<N / 2, 2 * OUT>(sums, out);
  }
}

// Adds the 2 N windowed samples of the inverse MDCT to `out`.
template <int N, int IN>
__device__ __forceinline__ void add_imdct(const float* in, const float* window, float* out) {
  constexpr int Q = N / 2;
  float folded[N];
  dct4<N, IN, 1>(in, folded);
#pragma unroll
  for (int i = 0; i < 2 * N; ++i) {
    const float value = i < Q ? folded[i + Q] : -folded[i < 3 * Q ? 3 * Q - 1 - i : i - 3 * Q];
    out[i] = fmaf(value, window[i], out[i]);
  }
}

__device__ inline void dequantize(const Spectrum* spectra, const Span& span, const Tables& tables,
                                  int lane, float* lines) {
  const unsigned short* places = tables.lines[span.rate][spectra[span.channel].layout];
  const int channels = int(span.channels);
#pragma unroll 6
  for (int line = lane; line < GRANULE; line += WARP) {
    const int place = places[line];
    float sum = 0;
    for (int channel = 0; channel < channels; ++channel) {
      if (line >= spectra[channel].lines) continue;
      const int value = spectra[channel].value(line);
      const float magnitude = tables.magnitudes[value < 0 ? -value : value];
      sum = fmaf(value < 0 ? -magnitude : magnitude, spectra[channel].gains[place % 64], sum);
    }
    lines[place / 64] = sum;
  }
}

// A subband's samples: 18 for this granule, and 18 that overlap the next.
__device__ __forceinline__ void to_subband(const float* lines, const Spectrum& spectrum, int subband,
                                           const Tables& tables, float* samples) {
  const float* own = lines + subband * SLOTS;
  const int long_subbands = spectrum.layout == LONG ? SUBBANDS : spectrum.layout == MIXED ? 2 : 0;
  float values[SLOTS];
#pragma unroll
  for (int i = 0; i < SLOTS; ++i) values[i] = own[i];
#pragma unroll
  for (int i = 0; i < 8; ++i) {  // Long subbands take their neighbours' aliases out.
    const float keep = tables.alias_cosines[i], take = tables.alias_sines[i];
    if (subband > 0 && subband < long_subbands) values[i] = fmaf(own[-1 - i], take, values[i] * keep);
    if (subband + 1 < long_subbands) values[17 - i] = fmaf(own[18 + i], -take, values[17 - i] * keep);
  }
  const int block_type = spectrum.is_mixed && subband < 2 ? int(NORMAL_BLOCK) : spectrum.block_type;
  const float* window = tables.block_windows[block_type];
  if (block_type == SHORT_BLOCKS) {
#pragma unroll
    for (int i = 0; i < 3; ++i) add_imdct<6, 3>(values + i, window, samples + 6 + 6 * i);
  } else {
    add_imdct<SLOTS, 1>(values, window, samples);
  }
#pragma unroll
  for (int i = 1; i < 2 * SLOTS; i += 2) samples[i] = subband % 2 ? -samples[i] : samples[i];
}

__device__ __forceinline__ void transform_row(float* row) {
  float subbands[SUBBANDS];
#pragma unroll
  for (int i = 0; i < SUBBANDS; ++i) subbands[i] = row[i];
  dct2<SUBBANDS>(subbands, row);
}

// Sample `lane` of each slot, from the transformed rows. HISTORY rows lie before `rows`.
__device__ __forceinline__ void filter_rows(const float* rows, int lane, const Tables& tables,
                                            float* samples) {
  const int odd_column = lane < 16 ? 16 - lane : lane - 16, even_column = min(32 - odd_column, 31);
  float weights[HISTORY + 1];
#pragma unroll
  for (int age = 0; age <= HISTORY; ++age) weights[age] = tables.synthesis[age][lane];
#pragma unroll
  for (int row = -HISTORY; row < SLOTS; ++row) {
    const float even = rows[row * ROW + even_column], odd = rows[row * ROW + odd_column];
#pragma unroll
    for (int age = 0; age <= HISTORY; ++age) {
      const int slot = row + age;
      if (slot >= 0 && slot < SLOTS) samples[slot] = fmaf(weights[age], age % 2 ? odd : even, samples[slot]);
    }
  }
}
