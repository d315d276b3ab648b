// A part's scale factors, and the gains that they give its bands.

#include "frame.cuh"

// How many bands each of four groups has, by scheme and layout. The last scheme is MPEG-1's.
__device__ const u8 GROUP_BANDS[7][3][4] = {
    {{6, 5, 5, 5}, {9, 9, 9, 9}, {6, 9, 9, 9}},
    {{6, 5, 7, 3}, {9, 9, 12, 6}, {6, 9, 12, 6}},
    {{11, 10, 0, 0}, {18, 18, 0, 0}, {15, 18, 0, 0}},
    {{7, 7, 7, 0}, {12, 12, 12, 0}, {6, 15, 12, 0}},
    {{6, 6, 6, 3}, {12, 9, 9, 6}, {6, 12, 9, 6}},
    {{8, 8, 5, 0}, {15, 12, 9, 0}, {6, 18, 9, 0}},
    {{6, 5, 5, 5}, {9, 9, 6, 12}, {8, 9, 6, 12}}};
__device__ const u8 LOW_BITS[16] = {0, 0, 0, 0, 3, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4};
__device__ const u8 HIGH_BITS[16] = {0, 1, 2, 3, 0, 1, 2, 3, 1, 2, 3, 1, 2, 3, 2, 3};
__device__ const u8 PRETAB[22] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 3, 2, 0};

struct Scheme {
  int number, bits[4];  // For each factor of a group.
};

__device__ inline Scheme scheme_of(const Part& part, bool is_mpeg1, bool holds_positions) {
  int n = part.compress;
  if (is_mpeg1) return {6, {LOW_BITS[n], LOW_BITS[n], HIGH_BITS[n], HIGH_BITS[n]}};
  if (holds_positions) {
    if ((n /= 2) < 180) return {3, {n / 36, n / 6 % 6, n % 6, 0}};
    if ((n -= 180) < 64) return {4, {n / 16, n / 4 % 4, n % 4, 0}};
    return {5, {(n - 64) / 3, (n - 64) % 3, 0, 0}};
  }
  if (n < 400) return {0, {n / 80, n / 16 % 5, n / 4 % 4, n % 4}};
  if ((n -= 400) < 100) return {1, {n / 20, n / 4 % 5, n % 4, 0}};
  return {2, {(n - 100) / 3, (n - 100) % 3, 0, 0}};
}

// A layout's long bands come first. Each short one then comes thrice, once for each window.
struct Bands {
  int long_ones, count;

  __device__ Bands(Layout layout, bool is_mpeg1)
      : long_ones(layout == LONG ? 22 : layout == SHORT ? 0 : is_mpeg1 ? 8 : 6),
        count(long_ones + (layout == LONG ? 0 : layout == SHORT ? 39 : 30)) {}
  __device__ int window(int band) const { return (band - long_ones) % 3; }
};

struct ScaleFactors {
  u8 of[MOST_BANDS] = {};
  u64 are_highest = 0;  // A bit for each band: whether no higher factor could be coded.

  // The groups in `kept`, from bit 3 down, are not in the stream and stay as they are.
  __device__ void read(BitReader& reader, const Scheme& scheme, Layout layout, int kept) {
    int band = 0;
#pragma unroll
    for (int group = 0; group < 4; ++group) {
      const int end = band + GROUP_BANDS[scheme.number][layout][group], bits = scheme.bits[group];
      for (; band < end; ++band) {
        if (kept & 8 >> group) continue;
        of[band] = reader.read(bits);
        are_highest |= u64(bits && of[band] == (1 << bits) - 1) << band;
      }
    }
  }

  __device__ float gain(int band, const Bands& bands, const Part& part, const Tables& tables) const {
    const bool is_long = band < bands.long_ones;
    const int factor = of[band] + (is_long && part.preflag ? PRETAB[band] : 0);
    const int lowered = is_long ? 0 : 8 * part.subblock_gain(bands.window(band));
    return tables.two_to_quarters(part.global_gain - 210 - lowered - (factor << (part.scale + 1)));
  }
};
