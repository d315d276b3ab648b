// Normalizes frames by their utterance's moments, and stacks them into rows.

#include "columns.cuh"

// A thread's column is one of the result. moments: [items][2][dim / STACKED + 1], if NORMALIZE.
extern "C" __global__ void rows(const Item* __restrict__ items, const int* __restrict__ owners,
                                int64 tiles, const float* __restrict__ frames, int64 dim,
                                const double* __restrict__ moments, double variance_offset,
                                double deviation_offset, float* __restrict__ result) {
  const Column column(items, owners, tiles, frames, dim);
  if (column.empty()) return;
  const Item& item = items[column.owner];
  const int bins = column.dim / STACKED, bin = column.index % bins;
  const int64 first = item.first * SHIFT + FIRST_FRAME + column.index / bins;
  const int64 last = item.total - 1, offset = (item.start - item.origin) * bins + bin;
  result += column.destination * dim + column.index;

  double mean = 0, scale = 1;
  if (NORMALIZE) {
    moments += int64(column.owner) * 2 * (bins + 1);
    const double count = moments[bins], sum = moments[bin], squares = moments[bins + 1 + bin];
    mean = sum / count;
    const double variance = max(squares - sum * mean, 0.0) / max(count - 1, 1.0);
    scale = 1 / (sqrt(variance + variance_offset) + deviation_offset);
  }

  for (int base = column.begin; base < column.end; base += DEPTH) {
    float values[DEPTH];  // all are loaded before the first is needed
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      const int64 frame = first + int64(min(base + i, column.end - 1)) * SHIFT;
      values[i] = __ldg(frames + (offset + min(max(frame, int64(0)), last) * bins));
    }
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      const int64 row = base + i;
      const float value = NORMALIZE ? float((values[i] - mean) * scale) : values[i];
      const bool is_padding = STACKED > 1 && !REPEAT_EDGES && first + row * SHIFT > last;
      if (row < column.end) result[row * dim] = is_padding ? 0.0f : value;
    }
  }
}
