// Makes records of the host's columns, and finds each tile's item, for the kernels that follow.

#include "tiles.cuh"

enum { START, HELD, ORIGIN, TOTAL, FIRST, COUNT, KEY, BANK, OUTPUTS_END, TILES_END };

extern "C" __global__ void lay_out(const int64* __restrict__ columns, int64 item_count, int64 tiles,
                                   Item* __restrict__ items, int* __restrict__ owners) {
  const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  const auto own = [=](int column) { return columns[column * item_count + i]; };
  const auto before = [=](int column) { return i ? columns[column * item_count + i - 1] : 0; };
  if (i < item_count)
    items[i] = {own(START), own(HELD), own(ORIGIN), own(TOTAL), own(FIRST), own(COUNT),
                before(OUTPUTS_END), before(TILES_END), uint64(own(KEY)), int(own(BANK)), 0};
  if (i >= tiles) return;
  int low = -1, high = item_count - 1;  // ends as the first item whose tiles end beyond this one
  while (high - low > 1) {
    const int middle = low + (high - low) / 2;
    (columns[TILES_END * item_count + middle] <= i ? low : high) = middle;
  }
  owners[i] = high;
}
