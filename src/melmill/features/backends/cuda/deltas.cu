// Kaldi's add-deltas: filters over time, with the end frames repeated.

#include "columns.cuh"

// filters: [ORDERS][2 * REACH + 1]. The first copies its input.
extern "C" __global__ void deltas(const Item* __restrict__ items, const int* __restrict__ owners,
                                  int64 tiles, const float* __restrict__ features, int64 dim,
                                  const float* __restrict__ filters, float* __restrict__ result) {
  const Column column(items, owners, tiles, features, dim);
  for (int frame = column.begin; frame < column.end; ++frame) {
    float sums[ORDERS] = {};
#pragma unroll
    for (int tap = 0; tap <= 2 * REACH; ++tap) {
      const float value = column[min(max(frame + tap - REACH, 0), column.frames - 1)];
#pragma unroll
      for (int order = 0; order < ORDERS; ++order)
        sums[order] = fmaf(filters[order * (2 * REACH + 1) + tap], value, sums[order]);
    }
#pragma unroll
    for (int order = 0; order < ORDERS; ++order)
      result[((column.destination + frame) * ORDERS + order) * dim + column.index] = sums[order];
  }
}
