// Stacks frames into rows.

#include "columns.cuh"

// A thread's column is one of the result.
extern "C" __global__ void rows(const Item* __restrict__ items, const int* __restrict__ owners,
                                int64 tiles, const float* __restrict__ frames, int64 dim,
                                float* __restrict__ result) {
  const Column column(items, owners, tiles, frames, dim);
  if (column.empty()) return;
  const Item& item = items[column.owner];
  const int bins = column.dim / STACKED;
  const int64 first = item.first * SHIFT + FIRST_FRAME + column.index / bins, last = item.total - 1;
  const int64 offset = (item.start - item.origin) * bins + column.index % bins;
  result += column.destination * dim + column.index;
#pragma unroll 8
  for (int64 row = column.begin; row < column.end; ++row) {
    const int64 frame = first + row * SHIFT;
    const float value = frames[offset + min(max(frame, int64(0)), last) * bins];
    result[row * dim] = !REPEAT_EDGES && frame > last ? 0.0f : value;
  }
}
