// Samples to a spectrogram, mel filters' values or cepstra, with nothing between them in device memory.
//
// A block stages the samples of FRAMES frames, and teams of threads turn each into a spectrum.
// Then the threads regroup with a frame to a lane, so that lanes share every weight they load.
// It does that for a tile of TILE_FRAMES frames of one item.

#include "samples.cuh"
#include "spectrum.cuh"
#include "utterance.cuh"

constexpr int STAGED = (FRAMES - 1) * HOP + 2 * TEAM * LIVE_POINTS;
constexpr int MEL_QUADS = (FILTERS + 3) / 4;
constexpr int MEL_ROW = (CEPSTRA || !FILTERS ? FILTERS + 3 : DIM + 3) / 8 * 8 + 4;  // an odd number of quads
constexpr int CEPSTRUM_ROW = DIM | 1;
constexpr int FIRST_MEL_COLUMN = !CEPSTRA && ENERGY_COLUMN == 0;
constexpr int FILTER_LANES = THREADS / GROUP_SIZE;  // threads that share a filter, each with some frames
constexpr int COLUMNS_AT_ONCE = THREADS / FRAMES;

static_assert(FRAMES % 8 == 0 && POINTS % 4 == 0, "rows go by eights, and numbers by fours");

struct Shared {
  float samples[STAGED];
  union __align__(16) {
    float spectra[FRAMES][ROW];
    float cepstra[FRAMES][CEPSTRUM_ROW];
  };
  float __align__(16) mels[FRAMES][MEL_ROW];
  float log_energies[FRAMES];
  bool is_last;
};

// As __logf, but without its steps for subnormal values, which all lie below the floor.
__device__ __forceinline__ float log_of_normal(float value) {
#ifdef __CUDACC__
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value * 0.69314718f;
#else
  return logf(value);
#endif
}

// A NaN in the audio has to reach the features, so floors are comparisons and not max().
struct Logarithm {
  float offset, floor, of_floor, scale;

  __device__ __forceinline__ float operator()(float value) const {
    if (!USE_LOG) return value;
    if (ADD_OFFSET) value += offset;
    const float result = scale * log_of_normal(value);
    return value <= floor ? of_floor : result;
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
      if (ENERGY_COLUMN >= 0 && !RAW_ENERGY) energy = WINDOWED_SCALE * frame_energy(me, z);
      if (ENERGY_COLUMN >= 0 && me.t == 0)
        shared.log_energies[frame] = logf(energy < energy_floor ? energy_floor : energy);
      complex_fft(me, between_passes, shared.spectra[frame], z);
      store_spectrum(me, unpacking, z, epsilon, shared.spectra[frame]);
    }
  }
};

// The block takes a group of filters at a time. Those of a group are equally wide, so nothing loops.
// weights: [quads of all groups][GROUP_SIZE].
template <int GROUP = 0>
__device__ __forceinline__ void apply_filters(Shared& shared, const int* first_bins,
                                              const float4* weights, Logarithm logarithm) {
  if constexpr (GROUP * GROUP_SIZE < FILTERS) {
    constexpr int SHARE = FRAMES / FILTER_LANES, QUADS = GROUP_QUADS[GROUP];
    const int frame = threadIdx.x % FILTER_LANES, member = threadIdx.x / FILTER_LANES;
    const int index = GROUP * GROUP_SIZE + member;
    if ((GROUP + 1) * GROUP_SIZE > FILTERS && index >= FILTERS) return;
    float* bins = shared.spectra[frame] + first_bins[index];
    float sums[SHARE] = {};
#pragma unroll
    for (int q = 0; q < QUADS; ++q) {
      const float4 four = weights[q * GROUP_SIZE + member];
#pragma unroll
      for (int i = 0; i < SHARE; ++i)
        sums[i] = dot(four, quad(bins + 4 * q + i * FILTER_LANES * ROW), sums[i]);
    }
#pragma unroll
    for (int i = 0; i < SHARE; ++i)
      shared.mels[frame + i * FILTER_LANES][FIRST_MEL_COLUMN + index] = logarithm(sums[i]);
    apply_filters<GROUP + 1>(shared, first_bins, weights + QUADS * GROUP_SIZE, logarithm);
  }
}

__device__ __forceinline__ void apply_dct(Shared& shared, const float4* dct) {
  const int frame = threadIdx.x % FRAMES;
  for (int column = threadIdx.x / FRAMES; column < DIM; column += COLUMNS_AT_ONCE) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < MEL_QUADS; ++i)
      sum = dot(dct[column * MEL_QUADS + i], quad(shared.mels[frame] + 4 * i), sum);
    shared.cepstra[frame][column] = sum;
  }
}

__device__ __forceinline__ void store_frames(const Shared& shared, int frames, Logarithm logarithm,
                                             float* result, Normalization& normalization) {
  for_own_slots([&](int slot, int turn) {
    const int column = unsigned(slot) % DIM, first = unsigned(slot) / DIM;
    float values[(FRAMES + PARTS - 1) / PARTS];
#pragma unroll
    for (int i = 0; i * PARTS < FRAMES; ++i) {
      const int frame = (i + 1) * PARTS > FRAMES ? min(first + i * PARTS, FRAMES - 1) : first + i * PARTS;
      values[i] = column == ENERGY_COLUMN ? shared.log_energies[frame]
                  : CEPSTRA               ? shared.cepstra[frame][column]
                  : FILTERS               ? shared.mels[frame][column]
                                          : logarithm(shared.spectra[frame][column]);
    }
#pragma unroll
    for (int i = 0; i * PARTS < FRAMES; ++i) {
      const bool is_wanted = first + i * PARTS < frames;
      if (is_wanted) result[slot + i * SLOTS] = values[i];
      if (NORMALIZE) normalization.sums[turn].add(is_wanted ? values[i] : 0.0f);
    }
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
features(const Item* __restrict__ items, const int* __restrict__ owners,
         const Sample* __restrict__ audio, const SpectrumTables* __restrict__ tables,
         const int* __restrict__ first_bins, const float4* __restrict__ weights,
         const float4* __restrict__ dct, float scale, float dither, float preemphasis,
         float energy_floor, float mel_floor, float log_mel_floor, float log_scale,
         float log_offset, float epsilon, double variance_offset, double deviation_offset,
         Sums* partial, float* __restrict__ result) {
  Shared& shared = dynamic_shared<Shared>();
  const Item& item = items[owners[blockIdx.x]];
  const Member me;
  const Spectra spectra{me, {me, tables->window}, {me, tables->between_passes}, {me, tables->unpacking},
                        dither, preemphasis, energy_floor, epsilon};
  const Logarithm logarithm{log_offset, mel_floor, log_mel_floor, log_scale};
  const auto locate = [&item](int64 at) {
    return !MIRROR || (at >= 0 && at < item.total) ? at : mirrored(at, item.total);
  };

  const int64 first = (blockIdx.x - item.first_tile) * TILE_FRAMES;
  const int frames = min(item.count - first, int64(TILE_FRAMES));
  if (frames <= 0) return;
  result += (item.destination + first) * DIM;
  first_bins += item.bank * FILTERS, weights += item.bank * BANK_QUADS;
  const Signal signal(audio, item, (item.first + first) * HOP + FIRST_SAMPLE);
  Normalization normalization{item, partial, variance_offset, deviation_offset};
  if (CEPSTRA && threadIdx.x < FRAMES)
    for (int padding = FILTERS; padding < 4 * MEL_QUADS; ++padding) shared.mels[threadIdx.x][padding] = 0;

  // A turn finishes the frames before `done` while the samples of the next ones arrive.
#pragma unroll 1
  for (int done = 0;; done += FRAMES) {
    Stretch<STAGED, THREADS, EMPHASIZE_SIGNAL> next(signal, done * HOP, done < frames);
    if (TILE_FRAMES > FRAMES) signal.prefetch<FRAMES * HOP, THREADS>(done * HOP + STAGED);
    if (FILTERS && done) apply_filters(shared, first_bins, weights, logarithm);
    if (done < frames) next.stage(shared.samples, scale, locate, preemphasis);
    __syncthreads();
    if (done) {
      if (CEPSTRA) {
        apply_dct(shared, dct);
        __syncthreads();
      }
      const int before = done - FRAMES;
      store_frames(shared, min(frames - before, FRAMES), logarithm, result + before * DIM, normalization);
      if (CEPSTRA || !FILTERS || ENERGY_COLUMN >= 0) __syncthreads();  // the next step overwrites them
    }
    if (done >= frames) break;
    spectra.compute(shared, item.key, item.first + first + done);
    __syncthreads();
  }
  if (NORMALIZE) normalization.finish_tile(frames, result - first * DIM, shared.is_last);
}
