// Samples to a spectrogram, mel filters' values or cepstra, with nothing between them in device memory.
//
// A block stages the samples of FRAMES frames, and teams of threads turn each into a spectrum.
// Then the threads regroup with a frame to a lane, so that lanes share every weight they load.
// It does that for ROUNDS stretches of one item.

#include "samples.cuh"
#include "spectrum.cuh"

constexpr int STAGED = (FRAMES - 1) * HOP + 2 * TEAM * LIVE_POINTS;
constexpr int MEL_QUADS = (FILTERS + 3) / 4;
constexpr int MEL_ROW = (CEPSTRA || !FILTERS ? 4 * MEL_QUADS : DIM) | 1;
constexpr int CEPSTRUM_ROW = DIM | 1;
constexpr int FIRST_MEL_COLUMN = !CEPSTRA && ENERGY_COLUMN == 0;
constexpr int FILTER_LANES = 8;  // threads that share a filter, each with its share of the frames
constexpr int COLUMNS_AT_ONCE = THREADS / FRAMES;

static_assert(FRAMES % 8 == 0 && POINTS % 4 == 0, "rows go by eights, and numbers by fours");

struct Shared {
  union {
    float samples[STAGED];
    float mels[FRAMES][MEL_ROW];
  };
  union __align__(16) {
    float spectra[FRAMES][ROW];
    float cepstra[FRAMES][CEPSTRUM_ROW];
  };
  float log_energies[FRAMES];
};

struct __align__(16) Filter {
  int first_bin, first_quad, quads;  // bins and weights come four at a time
};

// A NaN in the audio has to reach the features, so floors are comparisons and not max().
struct Logarithm {
  float offset, floor, of_floor, scale;

  __device__ __forceinline__ float operator()(float value) const {
    if (!USE_LOG) return value;
    if (ADD_OFFSET) value += offset;
    return value <= floor ? of_floor : scale * __logf(value);
  }
};

// The position within the signal that stands in for one outside it.
__device__ __noinline__ int64 mirrored(int64 position, int64 total) {
  const int64 period = max(2 * (total - 1 + REPEAT_EDGE), int64(1));
  const int64 phase = (position % period + period) % period;
  return min(phase, period - REPEAT_EDGE - phase);
}

__device__ __forceinline__ float dot(float4 weights, float4 values, float sum) {
  sum = fmaf(weights.y, values.y, fmaf(weights.x, values.x, sum));
  return fmaf(weights.w, values.w, fmaf(weights.z, values.z, sum));
}

struct Spectra {
  Member me;
  Window window;
  BetweenPasses between_passes;
  Unpacking unpacking;
  float dither, preemphasis, energy_floor, epsilon;

  __device__ __forceinline__ void compute(Shared& shared, uint64 key, int64 first_frame) const {
    // A warp's frames lie this many rows apart, which puts them in different banks.
    constexpr int APART = LANES / 4, TURNS = FRAMES * LANES / WARP;
#pragma unroll 1
    for (int turn = threadIdx.x / WARP; turn < TURNS; turn += THREADS / WARP) {
      const int frame = turn / APART * 8 + turn % APART + threadIdx.x % WARP / LANES * APART;
      Complex z[POINTS] = {};
      float energy = 0;
      load_frame(me, shared.samples + frame * HOP, dither, splitmix(key, first_frame + frame), z);
      if (REMOVE_DC) remove_dc(me, z);
      if (ENERGY_COLUMN >= 0 && RAW_ENERGY) energy = frame_energy(me, z);
      if (EMPHASIZE_FRAME) emphasize_and_window(me, preemphasis, window, z);
      else apply_window(window, z);
      if (ENERGY_COLUMN >= 0 && !RAW_ENERGY) energy = frame_energy(me, z);
      if (ENERGY_COLUMN >= 0 && me.t == 0)
        shared.log_energies[frame] = logf(energy < energy_floor ? energy_floor : energy);
      complex_fft(me, between_passes, shared.spectra[frame], z);
      store_spectrum(me, unpacking, z, epsilon, shared.spectra[frame]);
    }
  }
};

__device__ __forceinline__ void apply_filters(Shared& shared, const Filter* bank,
                                              const float4* weights, Logarithm logarithm) {
  constexpr int SHARE = FRAMES / FILTER_LANES;
  const int frame = threadIdx.x % FILTER_LANES;
#pragma unroll
  for (int base = 0; base < FILTERS; base += THREADS / FILTER_LANES) {
    const int index = base + threadIdx.x / FILTER_LANES;
    if (base + THREADS / FILTER_LANES > FILTERS && index >= FILTERS) break;
    const Filter filter = bank[index];
    float* bins = shared.spectra[frame] + filter.first_bin;
    float* const end = bins + 4 * filter.quads;
    const float4* next = weights + filter.first_quad;
    float sums[SHARE] = {};
#pragma unroll 1
    do {
      const float4 four = *next++;
#pragma unroll
      for (int i = 0; i < SHARE; ++i) sums[i] = dot(four, quad(bins + i * FILTER_LANES * ROW), sums[i]);
    } while ((bins += 4) < end);
#pragma unroll
    for (int i = 0; i < SHARE; ++i)
      shared.mels[frame + i * FILTER_LANES][FIRST_MEL_COLUMN + index] = logarithm(sums[i]);
  }
  if (CEPSTRA && threadIdx.x < FRAMES)
    for (int padding = FILTERS; padding < 4 * MEL_QUADS; ++padding) shared.mels[threadIdx.x][padding] = 0;
}

__device__ __forceinline__ void apply_dct(Shared& shared, const float4* dct) {
  const int frame = threadIdx.x % FRAMES;
  for (int column = threadIdx.x / FRAMES; column < DIM; column += COLUMNS_AT_ONCE) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < MEL_QUADS; ++i) {
      const float* mels = shared.mels[frame] + 4 * i;
      sum = dot(dct[column * MEL_QUADS + i], {mels[0], mels[1], mels[2], mels[3]}, sum);
    }
    shared.cepstra[frame][column] = sum;
  }
}

__device__ __forceinline__ void store_frames(const Shared& shared, int frames, Logarithm logarithm,
                                             float* result) {
  result += threadIdx.x;
#pragma unroll
  for (int base = 0; base < FRAMES * DIM; base += THREADS) {
    const unsigned i = base + threadIdx.x, frame = i / DIM, column = i % DIM;
    if (i >= unsigned(frames * DIM)) break;
    result[base] = int(column) == ENERGY_COLUMN ? shared.log_energies[frame]
                   : CEPSTRA                    ? shared.cepstra[frame][column]
                   : FILTERS                    ? shared.mels[frame][column]
                                                : logarithm(shared.spectra[frame][column]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
features(const Item* __restrict__ items, const int* __restrict__ owners,
         const Sample* __restrict__ audio, const SpectrumTables* __restrict__ tables,
         const Filter* __restrict__ banks, const float4* __restrict__ weights,
         const float4* __restrict__ dct, float scale, float dither, float preemphasis,
         float energy_floor, float mel_floor, float log_mel_floor, float log_scale,
         float log_offset, float epsilon, float* __restrict__ result) {
  Shared& shared = dynamic_shared<Shared>();
  const Item& item = items[owners[blockIdx.x]];
  const Member me;
  const Spectra spectra{me, {me, tables->window}, {me, tables->between_passes}, {me, tables->unpacking},
                        dither, preemphasis, energy_floor, epsilon};
  const Logarithm logarithm{log_offset, mel_floor, log_mel_floor, log_scale};
  const auto locate = [&item](int64 at) {
    return !MIRROR || (at >= 0 && at < item.total) ? at : mirrored(at, item.total);
  };

#pragma unroll 1
  for (int round = 0; round < ROUNDS; ++round) {
    const int64 done = ((blockIdx.x - item.first_tile) * ROUNDS + round) * FRAMES;
    if (done >= item.count) return;
    const int64 start = (item.first + done) * HOP + FIRST_SAMPLE;
    if (round) __syncthreads();
    stage_samples<STAGED, THREADS, EMPHASIZE_SIGNAL>(shared.samples, audio, item, start, scale, locate,
                                                     preemphasis);
    if (ROUNDS > 1) prefetch_samples<FRAMES * HOP, THREADS>(audio, item, start + STAGED);
    __syncthreads();
    spectra.compute(shared, item.key, item.first + done);
    __syncthreads();
    if (FILTERS) {
      apply_filters(shared, banks + item.bank * FILTERS, weights, logarithm);
      __syncthreads();
    }
    if (CEPSTRA) {
      apply_dct(shared, dct);
      __syncthreads();
    }
    const int frames = min(item.count - done, int64(FRAMES));
    store_frames(shared, frames, logarithm, result + (item.destination + done) * DIM);
  }
}
