// Each item's sums and sums of squares. Two passes and no atomics keep the order of additions fixed.

#include "columns.cuh"

extern "C" __global__ void sum_tiles(const Item* __restrict__ items, const int* __restrict__ owners,
                                     int64 tiles, const float* __restrict__ features, int64 dim,
                                     Sums* __restrict__ partial) {
  const Column column(items, owners, tiles, features, dim);
  if (column.empty()) return;
  Sums sums;
  sums.add(column, column.begin, column.end);
  partial[column.tile * dim + column.index] = sums;
}

// stats: [item_count][2][dim + 1], in Kaldi's layout.
extern "C" __global__ void sum_items(const Item* __restrict__ items, int64 item_count,
                                     const Sums* __restrict__ partial, int64 dim,
                                     double* __restrict__ stats) {
  const int64 thread = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  const int64 owner = thread / (dim + 1), column = thread % (dim + 1);
  if (owner >= item_count) return;
  const Item& item = items[owner];
  Sums total;
  if (column == dim) {
    total.values = item.count;
  } else {
    for (int64 tile = 0; tile * TILE_FRAMES < item.count; ++tile)
      total.add(partial[(item.first_tile + tile) * dim + column]);
  }
  stats[2 * owner * (dim + 1) + column] = total.values;
  stats[(2 * owner + 1) * (dim + 1) + column] = total.squares;
}
