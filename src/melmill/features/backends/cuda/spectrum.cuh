// One frame, from samples to power spectrum, by a team of threads within a warp.
//
// Neighbouring samples pair up as complex numbers, so the real FFT is a complex one of half the
// size, POINTS x TEAM. Member t holds the pairs t, t + TEAM, t + 2 TEAM, ... and ends with the
// bins of the same numbers.

#include "dither.cuh"
#include "fft.cuh"

constexpr int BINS = POINTS * TEAM;
constexpr int LANES = TEAM <= 8 ? 8 : TEAM <= 16 ? 16 : 32;  // of which TEAM have work
constexpr int LIVE_POINTS = (WINDOW + 2 * TEAM - 1) / (2 * TEAM);  // the rest is zero padding
// Both are an odd number of quads, so that eight of them in turn begin in different banks.
constexpr int PITCH = POINTS | 4;                    // a member's room for transposing
constexpr int ROW = (TEAM * PITCH + 4) / 8 * 8 + 4;  // a frame's, and then for its spectrum
// Unpacking doubles the bins. If FUSED, the table's window is halved, and the powers need no scaling.
constexpr float POWER_SCALE = FUSED ? 1 : 0.25f, WINDOWED_SCALE = 4 * POWER_SCALE;

// A member's factors for two points lie together, and take one load.
struct SpectrumTables {
  float4 window[POINTS / 2][TEAM];
  float4 between_passes[POINTS / 2][TEAM];  // exp(-2 pi i point t / BINS), unless TWISTED
  float4 unpacking[POINTS / 4][TEAM];       // exp(-pi i (t + TEAM point) / BINS)
};

// The shuffles need every lane, so spare lanes shadow the last member.
struct Member {
  int t;
  bool active;

  __device__ Member() : t(min(int(threadIdx.x % LANES), TEAM - 1)), active(threadIdx.x % LANES < TEAM) {}

  __device__ __forceinline__ float from(int other, float value) const {
    return __shfl_sync(WHOLE_WARP, value, other, LANES);
  }

  __device__ __forceinline__ float team_sum(float value) const {
    if (!active) value = 0;
#pragma unroll
    for (int bit = LANES / 2; bit; bit /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, bit);
    return value;
  }

  __device__ __forceinline__ Complex inside_window(int point, Complex pair) const {
    if (2 * TEAM * (point + 1) <= WINDOW) return pair;
    const int sample = 2 * (t + TEAM * point);
    return {sample < WINDOW ? pair.x : 0.0f, sample + 1 < WINDOW ? pair.y : 0.0f};
  }
};

// A member's column of a table. If IS_KEPT, it stays in registers from frame to frame.
template <int COUNT, bool IS_KEPT>
struct Factors {
  const float4* column;
  float4 kept[(COUNT + 1) / 2];

  __device__ Factors(Member me, const float4 (*table)[TEAM]) : column(table[0] + me.t) {
#pragma unroll
    for (int i = 0; IS_KEPT && 2 * i < COUNT; ++i) kept[i] = column[i * TEAM];
  }

  __device__ __forceinline__ Complex operator[](int point) const {
    const float4 two = IS_KEPT ? kept[point / 2] : column[point / 2 * TEAM];
    return point % 2 ? Complex{two.z, two.w} : Complex{two.x, two.y};
  }
};
using Window = Factors<LIVE_POINTS, KEPT_TABLES >= 3>;
using Unpacking = Factors<POINTS / 2, KEPT_TABLES >= 2>;
using BetweenPasses = Factors<TWISTED ? POINTS / 2 : POINTS, KEPT_TABLES >= 1>;

__device__ __forceinline__ void load_frame(Member me, const float* samples, float dither,
                                           uint64 frame_key, Complex* z) {
#pragma unroll
  for (int point = 0; point < LIVE_POINTS; ++point) {
    const int n = me.t + TEAM * point;
    Complex pair = HOP % 2 ? Complex{samples[2 * n], samples[2 * n + 1]}
                           : reinterpret_cast<const Complex*>(samples)[n];
    if constexpr (DITHER) pair = pair + dither * gaussian_pair(frame_key, n);
    z[point] = me.inside_window(point, pair);
  }
}

__device__ __forceinline__ void remove_dc(Member me, Complex* z) {
  Complex sum = z[0];
#pragma unroll
  for (int point = 1; point < LIVE_POINTS; ++point) sum = sum + z[point];
  const float mean = me.team_sum(sum.x + sum.y) / WINDOW;
#pragma unroll
  for (int point = 0; point < LIVE_POINTS; ++point)
    z[point] = me.inside_window(point, z[point] - Complex{mean, mean});
}

__device__ __forceinline__ float frame_energy(Member me, const Complex* z) {
  float sum = 0;
#pragma unroll
  for (int point = 0; point < LIVE_POINTS; ++point) sum += squared_norm(z[point]);
  return me.team_sum(sum);
}

__device__ __forceinline__ void emphasize_and_window(Member me, float preemphasis,
                                                     const Window& window, Complex* z) {
#pragma unroll
  for (int point = LIVE_POINTS - 1; point >= 0; --point) {
    // The sample before a pair is with the member before; for member 0, a point earlier too.
    const float offered = me.t == TEAM - 1 && point > 0 ? z[point > 0 ? point - 1 : 0].y : z[point].y;
    float before = me.from((me.t + TEAM - 1) % TEAM, offered);
    if (point == 0 && me.t == 0) before = z[0].x;
    const float2 weight = window[point];
    z[point] = {weight.x * fmaf(-preemphasis, before, z[point].x),
                weight.y * fmaf(-preemphasis, z[point].x, z[point].y)};
  }
}

__device__ __forceinline__ void apply_window(const Window& window, Complex* z) {
#pragma unroll
  for (int point = 0; point < LIVE_POINTS; ++point) {
    const float2 weight = window[point];
    z[point] = {weight.x * z[point].x, weight.y * z[point].y};
  }
}

__device__ __forceinline__ float4& quad(float* first) { return *reinterpret_cast<float4*>(first); }

// Member t receives everyone's values number t, t + TEAM, ..., one part of the numbers at a time.
template <float Complex::*PART>
__device__ __forceinline__ void transpose(Member me, float* row, Complex* z) {
#pragma unroll
  for (int k = 0; k < POINTS; k += 4)
    if (me.active)
      quad(row + me.t * PITCH + k) = {z[k].*PART, z[k + 1].*PART, z[k + 2].*PART, z[k + 3].*PART};
  __syncwarp();
#pragma unroll
  for (int i = 0; i < POINTS; ++i) z[i].*PART = row[i % TEAM * PITCH + i / TEAM * TEAM + me.t];
  __syncwarp();
}

__device__ __forceinline__ void complex_fft(Member me, const BetweenPasses& twiddles, float* row,
                                            Complex* z) {
  Complex partial[POINTS];
  dft<POINTS>(z, partial);
#pragma unroll
  for (int k = 1; k < POINTS && !TWISTED; ++k) partial[k] = partial[k] * twiddles[k];
  transpose<&Complex::x>(me, row, partial);
  transpose<&Complex::y>(me, row, partial);

  constexpr int SHARES = POINTS / TEAM;
#pragma unroll
  for (int share = 0; share < SHARES; ++share) {
    Complex bins[TEAM];
    if constexpr (TWISTED) twisted_dft<TEAM>(partial + share * TEAM, bins, twiddles, share * TEAM / 2);
    else dft<TEAM>(partial + share * TEAM, bins);
#pragma unroll
    for (int k = 0; k < TEAM; ++k) z[share + SHARES * k] = bins[k];
  }
}

__device__ __forceinline__ float magnitude(float power) {
#ifdef __CUDACC__
  if (FUSED) {  // one instruction, which may round the last bit differently
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
  }
#endif
  return sqrtf(power);
}

// Bins k and BINS - k of the complex transform give the same two bins of the real one.
__device__ __forceinline__ void store_spectrum(Member me, const Unpacking& twiddles,
                                               const Complex* z, float epsilon, float* row) {
  const auto level = [epsilon](float power) {
    return USE_POWER ? power : magnitude(ADD_EPSILON ? power + epsilon : power);
  };
  if (me.active && me.t == 0) quad(row + BINS) = {};  // the filters read whole quads
  const int partner = (TEAM - me.t) % TEAM;
#pragma unroll
  for (int point = 0; point < POINTS / 2; ++point) {
    const Complex wrapped = z[(POINTS - point) % POINTS], opposite = z[POINTS - 1 - point];
    const Complex mirror = conjugate({me.from(partner, me.t ? opposite.x : wrapped.x),
                                      me.from(partner, me.t ? opposite.y : wrapped.y)});
    const int k = me.t + TEAM * point;
    Complex low = z[point] + mirror, high = times_minus_i(z[point] - mirror);
    butterfly(low, high, twiddles[point]);
    if (me.active) {
      row[k] = level(POWER_SCALE * squared_norm(low));
      if (BINS - TEAM * (point + 1) < USED_BINS) row[BINS - k] = level(POWER_SCALE * squared_norm(high));
    }
  }
  if (me.t == 0) row[BINS / 2] = level(WINDOWED_SCALE * squared_norm(z[POINTS / 2]));
}
