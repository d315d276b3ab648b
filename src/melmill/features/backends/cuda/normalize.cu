// CMVN in every mode, as Kaldi's CPU code defines it.

#include "columns.cuh"

enum Mode { FIXED, ONLINE, SLIDING, CENTERED };

struct Window {
  int begin, end;
};

// From one frame to the next, each bound stays or moves on by one.
__device__ __forceinline__ Window window_of(int frame, int frames, int width, int least_width) {
  if (MODE == FIXED) return {0, 0};
  if (MODE == ONLINE) return {max(frame + 1 - width, 0), frame + 1};
  const int begin = max(frame - (MODE == CENTERED ? width / 2 : width), 0);
  const int end = MODE == CENTERED ? begin + width : max(frame + 1, least_width);
  const int overhang = max(end - frames, 0);
  return {max(begin - overhang, 0), end - overhang};
}

struct Statistics {
  Sums sums;
  double count = 0;

  // One column of a matrix in Kaldi's layout, if there is one.
  __device__ static Statistics read(const double* stats, const Column& column) {
    if (!stats) return {};
    return {{stats[column.index], stats[column.dim + 1 + column.index]}, stats[column.dim]};
  }

  __device__ Sums average() const {
    return count > 0 ? Sums{sums.values / count, sums.squares / count} : Sums{};
  }

  // Fills up to `most` of the window's empty places with an average frame.
  __device__ void borrow(Sums average, double most, int width) {
    const double frames = min(width - count, most);
    sums.values += frames * average.values, sums.squares += frames * average.squares;
    count += frames;
  }

  __device__ float normalize(double x) const {
    const double share = 1 / count;
    const double deviation = fma(x, count, -sums.values) * share;  // exactly 0 if all are equal
    if (!NORM_VARS) return deviation;
    const double mean = sums.values * share, floor = MODE == FIXED || MODE == ONLINE ? 1e-20 : 1e-10;
    return deviation * rsqrt(max(sums.squares * share - mean * mean, floor));
  }
};

// In FIXED mode, the priors are applied if there are any, and otherwise the global statistics.
extern "C" __global__ void __launch_bounds__(THREADS)
normalize(const Item* __restrict__ items, const int* __restrict__ owners, int64 tiles,
          const float* __restrict__ features, int64 dim, const bool* __restrict__ skipped,
          const double* __restrict__ global_stats, const double* __restrict__ priors, int width,
          int least_width, int speaker_frames, int global_frames, float* __restrict__ result) {
  const Column column(items, owners, tiles, features, dim);
  if (column.empty()) return;
  result += column.destination * dim + column.index;
  const bool skip = skipped[column.index];

  const Statistics global = Statistics::read(global_stats, column);
  const Statistics prior = Statistics::read(priors ? priors + column.owner * 2 * (dim + 1) : priors, column);
  const Sums global_average = global.average(), speaker_average = prior.average();
  const double from_speaker = min(prior.count, double(speaker_frames));
  const auto window_at = [&](int frame) { return window_of(frame, column.frames, width, least_width); };

  Window window = window_at(max(column.begin - 1, 0));
  if (MODE == ONLINE) window.end = column.begin;
  Sums sums;
  sums.add(column, window.begin, window.end);

  for (int first = column.begin; first < column.end; first += DEPTH) {
    // All loads of DEPTH frames go out before the first is needed. Zero enters or leaves unnoticed.
    float own[DEPTH], entering[DEPTH], leaving[DEPTH];
    int counts[DEPTH];
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      const int frame = min(first + i, column.end - 1);
      const Window next = window_at(frame);
      own[i] = column[frame];
      entering[i] = MODE == ONLINE ? own[i] : next.end > window.end ? column[window.end] : 0.0f;
      leaving[i] = next.begin > window.begin ? column[window.begin] : 0.0f;
      counts[i] = next.end - next.begin;
      window = next;
    }
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      Statistics stats = priors ? prior : global;
      if (MODE != FIXED) {
        sums.remove(leaving[i]);
        sums.add(entering[i]);
        stats = {sums, double(counts[i])};
      }
      if (MODE == ONLINE && counts[i] < width) {
        stats.borrow(speaker_average, from_speaker, width);
        stats.borrow(global_average, global_frames, width);
      }
      const float value = stats.normalize(own[i]);
      if (first + i < column.end) result[int64(first + i) * column.dim] = skip ? own[i] : value;
    }
  }
}
