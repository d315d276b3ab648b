// Samples to a spectrogram, mel filters' values or cepstra, with nothing between them in device memory.
//
// A block stages the samples of FRAMES frames, and teams of threads turn each into a spectrum.
// Then the threads regroup with a frame to a lane, so that a warp shares every weight it loads.

#include "samples.cuh"
#include "spectrum.cuh"

constexpr int STAGED = (FRAMES - 1) * HOP + 2 * TEAM * LIVE_POINTS;
constexpr int MEL_QUADS = (FILTERS + 3) / 4;
constexpr int MEL_ROW = (CEPSTRA || !FILTERS ? 4 * MEL_QUADS : DIM) | 1;
constexpr int CEPSTRUM_ROW = DIM | 1;
constexpr int FIRST_MEL_COLUMN = !CEPSTRA && ENERGY_COLUMN == 0;
constexpr int COLUMNS_AT_ONCE = THREADS / FRAMES;

struct Shared {
  union {
    float samples[STAGED];
    float mels[FRAMES][MEL_ROW];
  };
  union {
    float spectra[FRAMES][ROW];
    float cepstra[FRAMES][CEPSTRUM_ROW];
  };
  float log_energies[FRAMES];
};

struct __align__(16) Filter {
  int first_bin, first_quad, quads;  // weights come four at a time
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

__device__ __forceinline__ float dot(float4 weights, const float* values, float sum) {
  sum = fmaf(weights.y, values[1], fmaf(weights.x, values[0], sum));
  return fmaf(weights.w, values[3], fmaf(weights.z, values[2], sum));
}

__device__ __forceinline__ void compute_spectra(Shared& shared, const SpectrumTables& tables,
                                                float dither, uint64 key, int64 first_frame,
                                                float preemphasis, float energy_floor,
                                                float epsilon) {
  // A warp's frames lie TURNS rows apart, which puts their rows in different banks.
  constexpr int TURNS = FRAMES * LANES / WARP;
  const Member me;
#pragma unroll 1
  for (int turn = threadIdx.x / WARP; turn < TURNS; turn += THREADS / WARP) {
    const int frame = turn + threadIdx.x % WARP / LANES * TURNS;
    Complex z[POINTS] = {};
    float energy = 0;
    load_frame(me, shared.samples + frame * HOP, dither, splitmix(key, first_frame + frame), z);
    if (REMOVE_DC) remove_dc(me, z);
    if (ENERGY_COLUMN >= 0 && RAW_ENERGY) energy = frame_energy(me, z);
    if (EMPHASIZE_FRAME) emphasize_and_window(me, preemphasis, tables.window, z);
    else apply_window(me, tables.window, z);
    if (ENERGY_COLUMN >= 0 && !RAW_ENERGY) energy = frame_energy(me, z);
    if (ENERGY_COLUMN >= 0 && me.t == 0)
      shared.log_energies[frame] = logf(energy < energy_floor ? energy_floor : energy);
    complex_fft(me, tables, shared.spectra[frame], z);
    store_spectrum(me, tables, z, epsilon, shared.spectra[frame]);
  }
}

__device__ __forceinline__ void apply_filters(Shared& shared, const Filter* bank,
                                              const float4* weights, Logarithm logarithm) {
  const int frame = threadIdx.x % FRAMES;
#pragma unroll
  for (int base = 0; base < FILTERS; base += COLUMNS_AT_ONCE) {
    const int index = base + threadIdx.x / FRAMES;
    if (base + COLUMNS_AT_ONCE > FILTERS && index >= FILTERS) break;
    const Filter filter = bank[index];
    const float* bins = shared.spectra[frame] + filter.first_bin;
    const float4* quads = weights + filter.first_quad;
    float sum = dot(quads[0], bins, 0);
#pragma unroll 1
    for (int quad = 1; quad < filter.quads; ++quad) sum = dot(quads[quad], bins + 4 * quad, sum);
    shared.mels[frame][FIRST_MEL_COLUMN + index] = logarithm(sum);
  }
  if (CEPSTRA && threadIdx.x < FRAMES)
    for (int padding = FILTERS; padding < 4 * MEL_QUADS; ++padding) shared.mels[frame][padding] = 0;
}

__device__ __forceinline__ void apply_dct(Shared& shared, const float4* dct) {
  const int frame = threadIdx.x % FRAMES;
  for (int column = threadIdx.x / FRAMES; column < DIM; column += COLUMNS_AT_ONCE) {
    float sum = 0;
#pragma unroll
    for (int quad = 0; quad < MEL_QUADS; ++quad)
      sum = dot(dct[column * MEL_QUADS + quad], shared.mels[frame] + 4 * quad, sum);
    shared.cepstra[frame][column] = sum;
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
  const int64 done = (blockIdx.x - item.first_tile) * FRAMES;
  if (done >= item.count) return;

  const int64 first_frame = item.first + done, total = item.total;
  const int64 start = first_frame * HOP + FIRST_SAMPLE;
  const auto locate = [total](int64 at) {
    return !MIRROR || (at >= 0 && at < total) ? at : mirrored(at, total);
  };
  if (EMPHASIZE_SIGNAL)
    stage_emphasized<STAGED, THREADS>(shared.samples, audio, item, start, scale, preemphasis, locate);
  else
    stage_samples<STAGED, THREADS>(shared.samples, audio, item, start, scale, locate);
  __syncthreads();
  compute_spectra(shared, *tables, dither, item.key, first_frame, preemphasis, energy_floor, epsilon);
  __syncthreads();
  const Logarithm logarithm{log_offset, mel_floor, log_mel_floor, log_scale};
  if (FILTERS) {
    apply_filters(shared, banks + item.bank * FILTERS, weights, logarithm);
    __syncthreads();
  }
  if (CEPSTRA) {
    apply_dct(shared, dct);
    __syncthreads();
  }

  const unsigned values = DIM * int(min(item.count - done, int64(FRAMES)));
  result += (item.destination + done) * DIM + threadIdx.x;
#pragma unroll
  for (int base = 0; base < FRAMES * DIM; base += THREADS) {
    const unsigned i = base + threadIdx.x, frame = i / DIM, column = i % DIM;
    if (i >= values) break;
    result[base] = int(column) == ENERGY_COLUMN ? shared.log_energies[frame]
                   : CEPSTRA                    ? shared.cepstra[frame][column]
                   : FILTERS                    ? shared.mels[frame][column]
                                                : logarithm(shared.spectra[frame][column]);
  }
}
